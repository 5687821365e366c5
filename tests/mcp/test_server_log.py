import json

from netmesh.mcp.upstream.server_log import MAX_RECORD


def server_messages(stderr):
    records = map(json.loads, stderr.splitlines())
    return [record["message"] for record in records if record["logger"] == "netmesh.server"]


def test_in_a_json_log_the_servers_stderr_becomes_bounded_records(bridge):
    provider = bridge.wrap("--log-format", "json", "-v")
    for size in (3, 256 * 1024):
        call = ["call", provider.cap("shout"), "--args", json.dumps({"size": size})]
        bridge.cli.json(*call, *bridge.flags("consumer", provider))
    provider.process.terminate()
    assert provider.wait() == 0
    short, long = server_messages(provider.stderr)
    assert short == "xxx"
    assert "x [...] x" in long
    assert len(long) <= MAX_RECORD


def test_a_servers_last_words_are_kept_without_a_newline(bridge):
    script = r"printf 'bad \377 end' >&2; exit 1"
    flags = ["--log-format", "json", "--listen", *bridge.flags("provider")]
    result = bridge.cli.run("wrap", "test", *flags, "--", "sh", "-c", script)
    assert result.code == 3
    assert server_messages(result.err.splitlines()[0]) == ["bad \ufffd end"]
