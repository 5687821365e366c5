import os
import subprocess
import sys

import pytest

from netmesh.base.errors import UsageError
from netmesh.cli.psk import choose_psk
from tests.support.cli import PSK


def from_file(path):
    return choose_psk(None, None, f"file:{path}").read()


@pytest.mark.parametrize(
    "content",
    [PSK, f"\ufeff 0X{PSK.upper()}\r\n\r\n", f"{PSK[:60]}\n{PSK[60:]}", bytes.fromhex(PSK)],
)
def test_a_file_holds_hex_or_raw_bytes(cli, content):
    assert from_file(cli.write("psk", content)).hex() == PSK


@pytest.mark.parametrize(
    "content", ["", PSK[:32], PSK[:31] + "\n", PSK + "0", PSK.encode("utf-16")]
)
def test_anything_else_is_refused_unquoted(cli, content):
    with pytest.raises(UsageError, match="psk, line 1") as caught:
        from_file(cli.write("psk", content))
    assert PSK[:8] not in str(caught.value)


def test_the_file_passes_the_gate(cli):
    with pytest.raises(UsageError, match="chmod 600"):
        from_file(cli.write("psk", PSK, 0o644))


@pytest.mark.parametrize("line", [f"{PSK}\n", f"\ufeff{PSK.upper()} \r\n"])
def test_stdin_gives_up_exactly_one_line(line):
    script = """if True:
        import sys
        from netmesh.cli.invocation import Invocation
        from netmesh.cli.options import GlobalOptions
        from netmesh.cli.psk import choose_psk
        invocation = Invocation(GlobalOptions(), takes_timeout=True)
        print(choose_psk(invocation, None, "stdin").read().hex(), open(0).read())
    """
    done = subprocess.run(
        [sys.executable, "-c", script],
        input=line + "the rest",
        env={"PATH": os.environ["PATH"]},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.stdout == f"{PSK} the rest\n"
