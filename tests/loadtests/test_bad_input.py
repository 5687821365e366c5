import re
import subprocess
import sys
from argparse import Namespace

import pytest

from loadtests.generator.messages import own_message
from netmesh import UsageError

KEY = "5a" * 32
CONTACT = f"--contact=1@127.0.0.1:9#{'11' * 32}"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([CONTACT], "give --psk-file"),
        ([CONTACT, f"--psk-file={KEY}"], "<hidden>: No such file"),
        (["--joined=state", CONTACT], "give --joined or --contact, not both"),
        (["--joined=state"], "--joined needs --provider"),
        (["--provider=echo", CONTACT], "--provider needs --joined"),
        ([f"--reports={__file__}/below"], "choose a directory that this user can write"),
    ],
)
def test_a_bad_setting_is_one_message_and_no_run(locust, flags, message):
    outcome = locust(*flags)
    [complaint] = [line for line in outcome.log.splitlines() if "/INFO/" not in line]
    assert outcome.status == 2
    assert message in complaint
    assert KEY not in outcome.log


def test_every_users_settings_are_checked_before_the_first_stage(faulty, tmp_path):
    reports = tmp_path / "reports"
    flags = [*faulty.flags, "--processes=1", f"--reports={reports}"]
    done = subprocess.run(
        [sys.executable, "-m", "loadtests", *flags], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, list(reports.iterdir())) == (2, "", [])
    assert done.stderr.count("McpUser needs an --identity") == 1


def test_a_workers_bad_setting_reaches_the_master(locust):
    outcome = locust("--processes=1", CONTACT, f"--psk-file={KEY}", "RpcUser")
    assert (outcome.status, outcome.errors) == (
        1,
        {"<hidden>: No such file or directory; check the path"},
    )


@pytest.mark.parametrize(
    ("request_", "expect", "regex", "message"),
    [
        ("a", None, None, "needs --expect"),
        ("a", "b", "c", "needs --expect"),
        (None, "b", None, "the reply to a --request"),
        ("a", None, "(", "not a regular expression"),
    ],
)
def test_a_request_needs_exactly_one_sound_check(request_, expect, regex, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        own_message(Namespace(request=request_, expect=expect, expect_regex=regex))


@pytest.mark.parametrize(
    ("expect", "regex", "right", "wrong"),
    [("", None, b"", b"a"), ("ab", None, b"ab", b"abc"), (None, r"\d\d", b"at 12", b"at 1")],
)
def test_a_check_tells_right_from_wrong(expect, regex, right, wrong):
    message = own_message(Namespace(request="", expect=expect, expect_regex=regex))
    assert message.is_right(right)
    assert not message.is_right(wrong)
