import re
import shlex
import urllib.error
import urllib.request

from tests.support.mcp import SERVER, until

METRICS = ("--metrics-addr", "127.0.0.1:0", "-v")


def get(process, path):
    base = until(lambda: re.search(r"metrics at (http://[^/]+)", process.stderr))[1]
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(base + path) as page:
            return page.status, page.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def test_wrap_is_ready_only_once_its_tools_are_published(bridge):
    held = f"until test -e go; do sleep 0.02; done; exec {shlex.join(SERVER)}"
    provider = bridge.start_wrap(*METRICS, command=["sh", "-c", held])
    assert get(provider, "/healthz")[0] == 200
    assert get(provider, "/readyz") == (503, "starting\n")

    bridge.cli.write("go", "")
    provider.await_ready()
    assert get(provider, "/readyz")[0] == 200

    host = bridge.serve(provider, *METRICS, "--allow-capability", provider.cap("echo"))
    host.invoke(provider.cap("echo"), message="hello")
    assert 'service="tool/test/echo",status="ok"} 1.0' in get(provider, "/metrics")[1]
    assert 'netmesh_calls_made_total{status="ok"} 1.0' in get(host, "/metrics")[1]


def test_a_bad_metrics_address_names_its_source(bridge):
    command = ("wrap", "test", "--listen", *bridge.flags("provider"), "--", *SERVER)
    result = bridge.cli.run(*command, env={"NET_MESH_METRICS_ADDR": "9464"})
    assert result.code == 2
    assert "NET_MESH_METRICS_ADDR must be HOST:PORT" in result.err
