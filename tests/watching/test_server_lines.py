"""What becomes of a daemon's stderr under `up`."""

import asyncio
import os

import pytest

from netmesh.mcp.lines import EDGE
from netmesh.mcp.upstream.process import Command
from netmesh.mcp.upstream.server_log import MAX_RECORD, ServerLog, listening

SECRET = "sk-0123456789abcdef"


def heard(command, text):
    lines = []

    async def main():
        with listening(lambda _, more: lines.extend(more)):
            log = ServerLog("tools", command)
            os.write(log.stderr, text.encode())
            log.close()

    asyncio.run(main())
    return lines


@pytest.mark.parametrize(
    "command",
    [
        Command(["server"], {"TOKEN": SECRET}),
        Command(["server"], {"PEM": f"-----BEGIN-----\r\n{SECRET}\r\n-----END-----"}),
        Command(["server", "--api-key", SECRET]),
        Command(["server", f"--password={SECRET}"]),
        Command(["server", f"x{SECRET}"], filled_in=(SECRET,)),
    ],
)
def test_its_secrets_are_hidden(command):
    assert heard(command, f"bad key {SECRET}!\r\n\n") == ["bad key <hidden>!"]


def test_no_part_of_a_secret_survives_the_cut_in_a_long_line():
    text = "." * (EDGE - 12) + SECRET + "." * MAX_RECORD + SECRET + "." * (EDGE - 12)
    [line] = heard(Command(["server"], {"TOKEN": SECRET}), text)
    assert line.strip(".") == " [...] "


def test_on_our_stderr_each_line_is_named_and_harmless(capsys):
    heard(Command(["server"]), "\x1b[2Ja\rnet-mesh: error: forged\nlast")
    assert capsys.readouterr().err == "[tools] \\x1b[2Ja\\rnet-mesh: error: forged\n[tools] last\n"
