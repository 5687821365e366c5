"""Global flags, the environment, and what failures look like."""

import logging
import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from netmesh.base.errors import ConnectError, UsageError
from netmesh.cli import failures, logs
from tests.support.cli import PSK


def test_a_group_has_a_help_command(cli):
    assert cli.run("mcp", "help", "pin", "list") == cli.run("mcp", "pin", "list", "--help")


def test_version(cli):
    number = version("netmesh")
    assert cli.run("-V") == (0, f"net-mesh {number}\n", "")
    assert cli.json("version") == {
        "cli_version": number,
        "sdk_version": number,
        "git_revision": None,
    }


def test_help_is_also_a_command(cli):
    assert cli.run("help", "mcp", "pin", "list") == cli.run("mcp", "pin", "list", "--help")


@pytest.mark.parametrize("position", range(4))
def test_a_global_flag_works_at_any_position(cli, position):
    line = ["mcp", "pin", "list"]
    line[position:position] = ["--output", " TABLE"]
    assert cli.run(*line).out == "(none)\n"


def test_the_last_flag_wins_and_flags_beat_the_environment(cli):
    assert cli.run("--output", "table", "mcp", "pin", "list", "--output=json").out == "[]\n"
    assert cli.run("--profile", "default", "version", env={"NET_MESH_PROFILE": "x"}).code == 0


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("", "a command is needed"),
        ("mcp", "a command is needed: serve, config"),
        ("identty", "try: identity"),
        ("status", "try: node status"),
        ("cap search --state-dir here", "--joined"),
        ("member ls --joined here", "--state-dir"),
        ("identity generate --froce", "--force"),
        ("identity generate --out --force", "--out needs a value"),
        ("identity show", "PATH"),
    ],
)
def test_parser_errors(cli, line, advice):
    code, out, err = cli.run(*line.split())
    assert (code, out) == (2, "")
    assert err.startswith("error: ")
    assert advice in err


@pytest.mark.parametrize(
    "line",
    [
        f"{PSK}",
        f"--psk-hex {PSK} version",
        f"version --psk-hex={PSK}",
        f"version --psk-hex{PSK}",
        f"version {PSK[:32]} {PSK[32:]}",
        f"version --output {PSK}",
        f"version --config {PSK}",
        f"identity show {PSK}",
        f"mcp serve --psk-hex {PSK[:-1]}",
        f"mcp serve --psk-from {PSK}",
        f"mcp serve --node-addr {PSK.upper()}",
        f"mcp serve --bind --psk-hex={PSK}",
    ],
    ids=lambda line: line.replace(PSK[:32], "PSK"),
)
def test_a_misplaced_psk_is_never_repeated(cli, line):
    code, out, err = cli.run(*line.split())
    assert (code != 0, out) == (True, "")
    assert "Traceback" not in err
    assert PSK[:16] not in err.lower()
    assert PSK[-17:-1] not in err.lower()


def test_an_error_is_one_line_that_cannot_control_the_terminal(cli):
    assert cli.run("identity", "show", "a\x1b[2J\nb") == (
        1,
        "",
        "net-mesh: a\\x1b[2J\\nb: No such file or directory; check the path\n",
    )


def test_an_argument_that_is_not_utf8(cli):
    assert cli.run("identity", "generate", "--note", "\udcff")[:2] == (2, "")
    assert list(cli.home.iterdir()) == []


@pytest.mark.parametrize("line", ["version", "man", "--help"])
def test_a_closed_pipe_ends_quietly(cli, line):
    reading, writing = os.pipe()
    os.close(reading)
    with cli.start(line, stdout=writing) as process:
        os.close(writing)
        assert process.communicate()[1] == ""
    assert process.returncode == failures.OUTPUT_CLOSED


def test_errors_of_a_task_group_are_mapped_unless_one_is_a_bug():
    known = ExceptionGroup("", [ExceptionGroup("", [ConnectError("no answer")])])
    assert failures.describe(known, []) == (6, "net-mesh: no answer")
    assert failures.describe(ExceptionGroup("", [known, KeyError()]), []) is None


@pytest.mark.parametrize(
    ("flags", "filter", "expected"),
    [
        ("", "", ["error", "warning"]),
        ("-q", "", ["error"]),
        ("-v", "", ["error", "warning", "info"]),
        ("-v -vv", "", ["error", "warning", "info", "debug", "trace"]),
        ("-q", " Info ", ["error", "warning", "info"]),
        ("-vv", "transport=off,rpc=trace", []),
    ],
)
def test_log_levels(cli, flags, filter, expected):
    script = """if True:
        import atexit, logging
        from netmesh.cli.main import main
        for level in (5, 10, 20, 30, 40):
            atexit.register(logging.getLogger("netmesh.transport.udp").log, level, "a\\n\\x1b[2J")
        main()
    """
    first, *rest = flags.split() or ["--no-color"]
    line = [sys.executable, "-c", script, first, "version", *rest]
    env = cli.env | {"NET_MESH_LOG": filter}
    records = subprocess.run(line, env=env, capture_output=True, text=True).stderr.splitlines()
    assert [record.split(": ")[1] for record in records] == expected
    assert all(record.endswith("a\\n\\x1b[2J") for record in records)


def test_log_filters():
    assert logs.parse_filter("warn,netmesh.rpc=debug") == {
        "netmesh": logging.WARNING,
        "netmesh.rpc": logging.DEBUG,
    }
    with pytest.raises(UsageError, match="NET_MESH_LOG: 'loud'"):
        logs.parse_filter("loud")
