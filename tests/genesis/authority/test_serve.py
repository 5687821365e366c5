"""The real server, under gunicorn."""

import json
import socket
import ssl
from contextlib import ExitStack

import pytest

from netmesh.base.address import HostPort
from netmesh.genesis import key_files
from netmesh.genesis.authority import server as gunicorn
from netmesh.genesis.authority.tls import make_certificate
from tests.support.genesis import Administrator


def test_from_nothing_to_a_revocation_that_outlasts_a_restart(rig):
    server = rig.serve("--bootstrap-out", "out", "--metrics-addr", "127.0.0.1:0")
    assert Administrator(rig.out).url == server.url == f"https://{server.ready['bind']}"
    assert server.get("/sovereign.json")["endpoint"] == server.url
    assert server.request("POST", "/admin/invite", {"roles": ["role:client"]}).status == 401
    token = server.invite()
    revoked = server.enroll()["cert_id"]
    unchanged = {"If-None-Match": f'"{server.get("/crl")["crl_id"]}"'}
    assert server.request("GET", "/crl", headers=unchanged) == (304, "")
    server.revoke(revoked)
    assert server.request("GET", "/crl", headers=unchanged).body["revoked_certificates"]

    monitor = Administrator(rig.out, f"http://{server.ready['metrics']}")
    assert monitor.get("/readyz")["status"] == "ready"
    assert monitor.request("GET", "/crl").status == 404
    address = HostPort.parse(server.ready["bind"])
    with socket.create_connection(address) as link, pytest.raises(ssl.SSLCertVerificationError):
        ssl.create_default_context().wrap_socket(link, server_hostname=address.host)
    code, log = server.stop()
    assert code == 0
    assert "Traceback" not in log
    assert "API client error: 401 admin_auth_failed /admin/invite" in log
    assert token not in log
    assert key_files.encode(key_files.read_private(rig.state.key).seed) not in log

    again = rig.serve("--bootstrap-out", "out", "--workers", "2")
    assert not again.ready["first_boot"]
    assert again.revoked() == {revoked}
    code, log = again.stop()
    assert (code, log) == (0, "")


def test_a_certificate_from_files_and_what_governed_calls_need(rig):
    ca, pair = make_certificate([])
    rig.cli.write("pair.pem", pair)
    files = ("--tls-cert", "pair.pem", "--tls-key", "pair.pem")
    rig.init(*files)
    assert "ca_file" not in json.loads((rig.out / "mcp.json").read_text())
    (rig.out / "ca.pem").write_bytes(ca)
    server = rig.serve(*files)

    assert server.invite(node_sovereign_id="edge", executor_resource_prefix="calls/")
    # The core's own limit is 120 a minute.
    assert {server.request("POST", "/evidence/execution", {}).status for _ in range(125)} == {400}

    with ExitStack() as links:
        for _ in range(2 * gunicorn.THREADS):
            links.enter_context(socket.create_connection(HostPort.parse(server.ready["bind"])))
        assert server.get("/readyz")["status"] == "ready", "idle clients must hold no thread"


def test_plain_http_behind_a_proxy_counts_each_client_apart(rig):
    flags = ("--plain-http", "--behind-proxy", "1", "--url", "https://na.example.test")
    limit = {"NA_RATE_LIMIT_READ_PER_MINUTE": "1"}
    server = rig.serve("--bootstrap-out", "out", *flags, env=limit)
    server.url = f"http://{server.ready['bind']}"

    def status(client):
        return server.request("GET", "/na/key-history", headers={"X-Forwarded-For": client}).status

    assert [status(client) for client in ("192.0.2.1", "192.0.2.1", "192.0.2.2")] == [200, 429, 200]
    assert server.get("/sovereign.json")["endpoint"] == "https://na.example.test"


def test_what_cannot_be_served_is_refused_in_one_line(rig):
    boot = ("--bootstrap-out", "out", "--bind")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"cannot bind the address {address}" in rig.refusal("serve", *boot, address, code=6)
    for name in "ab":
        rig.cli.write(f"{name}.pem", make_certificate([])[1])
    mismatch = ("--tls-cert", "a.pem", "--tls-key", "b.pem")
    assert "matching pair" in rig.refusal("serve", *boot, "127.0.0.1:0", *mismatch)
    rig.init()
    moved = rig.run("serve", *boot, "127.0.0.1:0", "--url", "https://new.example.test")
    assert (moved.code, "not for new.example.test" in moved.err) == (2, True)
