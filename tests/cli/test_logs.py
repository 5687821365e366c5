"""`--log-format json`. Levels and the text format are in test_main.py."""

import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

SCRIPT = """if True:
    import logging, sys, warnings
    from netmesh.cli import logs
    from netmesh.cli.main import main
    try:
        main()
    finally:
        log = logging.getLogger("netmesh.rpc")
"""


def stderr_after(cli, statement, *flags, **env):
    line = [sys.executable, "-c", f"{SCRIPT}        {statement}", "version", *flags]
    done = subprocess.run(line, env=cli.env | env, capture_output=True, text=True, check=True)
    return done.stderr


def test_a_record_is_one_safe_line_that_keeps_its_text(cli):
    text = 'a\n"\x1b[2J\u2028\x9b é'
    before = datetime.now(UTC).replace(microsecond=0)
    line = stderr_after(cli, f"log.warning('%s', {text!r})", "--log-format=json", TZ="Asia/Tokyo")
    assert line.removesuffix("\n").isprintable()
    record = json.loads(line)
    assert before <= datetime.fromisoformat(record.pop("time")) <= datetime.now(UTC)
    assert record == {"level": "warning", "logger": "netmesh.rpc", "message": text}


@pytest.mark.parametrize(
    ("statement", "key", "expected"),
    [
        ("log.error('failed', exc_info=KeyError(7))", "exception", "KeyError: 7"),
        ("warnings.warn('old')", "message", "UserWarning: old"),
        ("logging.getLogger('asyncio').warning('slow')", "logger", "asyncio"),
        ("print(logs.failure_line('net-mesh: 100%s'), file=sys.stderr)", "message", "100%s"),
    ],
)
def test_everything_else_is_json_too(cli, statement, key, expected):
    assert expected in json.loads(stderr_after(cli, statement, NET_MESH_LOG_FORMAT=" JSON"))[key]


def test_the_flag_beats_the_variable(cli):
    err = stderr_after(cli, "log.error('x')", "--log-format", "text", NET_MESH_LOG_FORMAT="json")
    assert err == "net-mesh: error: x\n"


def test_an_unknown_format_names_its_source(cli):
    message = "net-mesh: {} must be one of text, json, not 'xml'\n"
    assert cli.run("version", "--log-format", "xml") == (2, "", message.format("--log-format"))
    from_variable = cli.run("version", env={"NET_MESH_LOG_FORMAT": "xml"})
    assert from_variable == (2, "", message.format("NET_MESH_LOG_FORMAT"))
