"""The health check's script, against a server on loopback."""

import os
import socket
import subprocess

import pytest

from tests.images.engine import ROOT


def start_check(address):
    return subprocess.Popen(
        ["bash", ROOT / "images/bin/netmesh-healthcheck"],
        env=os.environ | {"NET_MESH_METRICS_ADDR": address},
        stdout=subprocess.PIPE,
        text=True,
    )


@pytest.mark.parametrize(
    ("host", "dialled"), [("127.0.0.2", "127.0.0.2"), ("0.0.0.0", "127.0.0.1")]
)
def test_it_dials_the_given_host_unless_that_is_a_wildcard(host, dialled):
    with socket.create_server((dialled, 0)) as server:
        server.settimeout(10)
        with start_check(f"{host}:{server.getsockname()[1]}") as check:
            with server.accept()[0] as link, link.makefile("rb") as request:
                assert list(iter(request.readline, b"\r\n")) == [b"GET /readyz HTTP/1.0\r\n"]
                link.sendall(b"HTTP/1.0 200 OK\r\n\r\nready\n")
            assert check.wait() == 0


def test_without_metrics_it_names_the_remedy():
    with start_check("off") as check:
        assert "--no-healthcheck" in check.communicate()[0]
    assert check.returncode == 1
