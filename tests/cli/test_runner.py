"""Deadlines and stop signals, against a socket that never answers."""

import signal
import socket
import time

import pytest

from tests.support.cli import PSK

CLIENT, SERVICE = ["cap", "search"], ["mcp", "serve"]


@pytest.fixture
def silent():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30)
        yield listener


@pytest.fixture
def target(cli, silent):
    address = "{}:{}".format(*silent.getsockname())
    identity = cli.identity()["path"]
    return [
        "--identity",
        identity,
        "--node-addr",
        address,
        "--node-id",
        4,
        "--node-pubkey",
        "ab" * 32,
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(("command", "code"), [(CLIENT, 130), (SERVICE, 0)])
def test_both_signals_stop_quietly(cli, silent, target, command, code, number):
    with cli.start(*command, *target, "--psk-hex", PSK) as process:
        silent.recv(2048)
        process.send_signal(number)
        assert process.wait(30) == code
        assert process.communicate() == ("", "")


@pytest.mark.parametrize("command", [CLIENT, SERVICE])
def test_the_deadline_cuts_a_handshake_short(cli, target, command):
    code, out, err = cli.run(*command, *target, "--psk-hex", PSK, "--timeout", "300ms")
    assert (code, out) == (7, "")
    assert "--timeout of 0.3 s ran out before the peer answered" in err


def test_the_deadline_covers_the_wait_for_a_psk(cli, target):
    with cli.start(*SERVICE, *target, "--psk-from", "stdin", "--timeout", "200ms") as process:
        assert process.wait(30) == 7
        assert "waiting for the PSK" in process.stderr.read()


def test_a_failed_handshake_exits_6_without_the_psk(cli, silent, target):
    cli.write("psk", PSK)
    with cli.start(*CLIENT, *target, "--psk-from", "file:~/psk", "-vvv") as process:
        silent.recv(2048)
        dialled = time.monotonic()
        out, err = process.communicate()
    assert time.monotonic() - dialled < 8
    assert (process.returncode, out) == (6, "")
    assert PSK not in err
