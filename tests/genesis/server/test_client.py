"""The authority's client sends once, to one origin, and says what a failure may have done."""

import socket

import pytest

from netmesh.base.errors import UsageError
from netmesh.genesis.client import (
    AuthorityClient,
    AuthorityRefused,
    AuthorityUnavailable,
    ReplyTooLarge,
    check_origin,
)


def client_of(server, **options):
    return AuthorityClient(server.url, allow_http_loopback=True, **options)


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        (" HTTPS://NA.example/ ", "https://na.example"),
        ("https://[::1]:8443", "https://[::1]:8443"),
        ("http://localhost:1", "http://localhost:1"),
    ],
)
def test_origins(url, origin):
    assert check_origin(url, allow_http_loopback=True) == origin


@pytest.mark.parametrize(
    "url",
    [
        *("", "na.example", "ftp://na.example", "https://", "https://a b", "https://a:99999"),
        *("https://user:hunter2@na.example", "https://na.example/x", "https://na.example?x=1"),
        *("http://na.example", "http://127.0.0.1.example", "http://localhost.example"),
    ],
)
def test_what_is_no_safe_origin_is_refused(url):
    with pytest.raises(UsageError) as refusal:
        check_origin(url, allow_http_loopback=True)
    assert "hunter2" not in str(refusal.value)


def test_plain_http_is_off_by_default():
    with pytest.raises(UsageError, match="allow_http_loopback"):
        AuthorityClient("http://127.0.0.1:1")


def test_tls_needs_the_authoritys_ca(authority):
    with AuthorityClient(authority.url, ca_file=authority.ca_file) as client:
        assert client.request("GET", "/healthz").require() == {"status": "ok"}
    with pytest.raises(AuthorityUnavailable, match="not trusted") as failure:
        AuthorityClient(authority.url).request("POST", "/join", body={})
    assert not failure.value.maybe_applied


@pytest.mark.parametrize("status", [301, 307, 429, 503])
def test_nothing_is_followed_or_retried(scripted, status):
    extra = f"Location: {scripted.url}/elsewhere\r\nRetry-After: 0\r\n"
    scripted.answer = lambda _: scripted.response(b"{}", status, extra=extra)
    with client_of(scripted) as client:
        reply = client.request("POST", "/join", body={})
    assert (reply.status, reply.maybe_applied, len(scripted.requests)) == (status, status > 499, 1)
    with pytest.raises(AuthorityRefused, match=str(status)):
        reply.require()


def test_proxies_and_netrc_are_ignored(scripted, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", scripted.url)
    monkeypatch.setenv("no_proxy", "")
    client_of(scripted).request("GET", "/crl")
    [(target, _, headers, _)] = scripted.requests
    # A request through a proxy names the whole URL.
    assert (target, headers["Authorization"]) == ("/crl", None)


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize(
    "answer",
    [
        b"",
        b"no HTTP at all\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\ncut short",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ncut\r\n",
        b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n{"valid":false,"valid":true}',
    ],
)
def test_a_write_with_a_broken_reply_may_have_applied(scripted, method, answer):
    scripted.answer = lambda _: answer
    with pytest.raises(AuthorityUnavailable) as failure:
        client_of(scripted).request(method, "/x")
    assert (failure.value.maybe_applied, len(scripted.requests)) == (method == "POST", 1)


def test_a_write_that_times_out_may_have_applied(scripted):
    scripted.answer = scripted.stall
    with pytest.raises(AuthorityUnavailable, match="timed out") as failure:
        client_of(scripted, timeout=0.2).request("POST", "/x")
    assert failure.value.maybe_applied


def test_a_write_that_never_connects_did_not_apply():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = AuthorityClient(f"https://127.0.0.1:{unheard.getsockname()[1]}")
        with pytest.raises(AuthorityUnavailable, match="refused") as failure:
            client.request("POST", "/x")
    assert not failure.value.maybe_applied


@pytest.mark.parametrize("length", ["Content-Length: {}\r\n", ""])
def test_a_reply_past_the_limit_is_refused_and_never_cut(scripted, length):
    def send(size):
        scripted.answer = lambda _: (
            f"HTTP/1.0 200 OK\r\n{length.format(size)}\r\n{'x' * size}".encode()
        )
        return client_of(scripted, max_reply_bytes=1024).request("GET", "/x")

    assert send(1024).value == "x" * 1024
    with pytest.raises(ReplyTooLarge):
        send(1025)


@pytest.mark.parametrize(("window", "connections"), [(60, 1), (0, 3)])
def test_only_a_fresh_connection_is_reused(scripted, monkeypatch, window, connections):
    monkeypatch.setattr("netmesh.genesis.client._REUSE_WITHIN", window)
    scripted.keeps_alive, scripted.answer = True, lambda _: scripted.response(b"{}")
    with client_of(scripted) as client:
        assert all(client.request("POST", "/x", body={}).ok for _ in range(3))
    assert len({port for _, port, _, _ in scripted.requests}) == connections
