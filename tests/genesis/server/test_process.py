"""`genesismesh-mcp` as a process: under the official client, a raw host, and `wrap`."""

import asyncio
import contextlib
import json
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from netmesh.base.threads import Workers
from netmesh.genesis.key_files import encode, read_private
from netmesh.genesis.server import app
from netmesh.genesis.server.tool import PROFILES
from tests.support.cli import NET_MESH, Cli
from tests.support.genesis_mcp import Tools, write_key
from tests.support.mcp import Bridge, Host, until

SERVER = NET_MESH.with_name("genesismesh-mcp")
RESOURCES = ("coverage", "compatibility", "configuration", "errors", "rules", "packages")
SUBJECT = {"subject_id": "someone", "roles": ["role:client"]}


async def test_the_official_client_enrolls_a_node_and_sees_no_secret(authority, tmp_path):
    key, token = write_key(tmp_path / "node.key"), authority.invite()
    node = {"node_key_file": "node.key", "invite_token": token, "profiles": PROFILES}
    (tmp_path / "mcp.json").write_text(json.dumps(authority.config(**node)))
    arguments = ["-m", "genesismesh_mcp", "--config", str(tmp_path / "mcp.json")]
    seen = []
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:

        async def call(tool, /, **arguments):
            seen.append(result := await client.call_tool(tool, arguments))
            assert json.loads(result.content[0].text) == result.structured_content
            return result.is_error, result.structured_content

        seen.append(listed := await client.list_tools())
        assert len(listed.model_dump_json(exclude_none=True)) < 20_000
        _, invitation = await call("na_admin_create_invite", body={"recipient_public_key": key})
        _, joined = await call("na_enrollment_request_join", invitation=invitation["handle"])
        assert joined["result"]["node_public_key"] == key
        is_error, again = await call("na_enrollment_request_join", invitation=invitation["handle"])
        assert (is_error, again["outcome"], again["http_status"]) == (True, "rejected", 403)
        path = {"query": {"from": "testnet", "to": "nobody"}}
        is_error, trust = await call(
            "gm_read", name="na_treaties_connectome_trust_path", arguments=path
        )
        assert (is_error, trust["outcome"]) == (False, "denied")
        assert not (await call("gm_status"))[0]

        resources = {str(each.uri) for each in (await client.list_resources()).resources}
        assert {f"genesis-mesh://{name}" for name in RESOURCES} <= resources
        for uri in resources:
            seen.append(read := await client.read_resource(uri))
            assert json.loads(read.contents[0].text)
        assert (await client.list_resource_templates()).resource_templates
        with pytest.raises(MCPError):
            await client.read_resource("genesis-mesh://nothing")
        for prompt in (await client.list_prompts()).prompts:
            seen.append(rendered := await client.get_prompt(prompt.name))
            assert rendered.messages[0].content.text
    seeds = [read_private(path).seed for path in (authority.key_file(), tmp_path / "node.key")]
    for secret in (token, *map(encode, seeds), *map(bytes.hex, seeds), str(authority.out)):
        assert secret not in repr(seen)


def test_a_raw_host_meets_the_limits_and_no_slow_call_blocks_it(scripted, tmp_path):
    cli = Cli(tmp_path, SERVER)
    cli.env["PYTHONPROFILEIMPORTTIME"] = "1"
    config = cli.write("mcp.json", json.dumps(scripted.config | {"max_input_bytes": 1024}))
    with contextlib.closing(Host(cli, cli.argv("--config", config), tmp_path / "log")) as host:
        assert "gm_search" in host.initialize()["instructions"]
        assert host.request("tools/list")["result"]["tools"]
        assert host.request("resources/list")["result"]["resources"]
        assert host.request("prompts/list")["result"]["prompts"]
        assert "mcp.server.lowlevel" in host.stderr
        assert "genesis_mesh.models." not in host.stderr

        scripted.answer = scripted.stall
        slow = [host.begin("tools/call", name="na_crl_get_crl") for _ in range(3)]
        until(lambda: len(scripted.requests) == 3)
        scripted.reply(b"{}")
        assert not host.call("na_health_healthz")["isError"]
        assert host.unclaimed == []
        scripted.released.set()
        assert not any(host.answer(each)["result"]["isError"] for each in slow)

        for arguments, reason in [
            (b'{"body": {"decision": {"authorized": false, "authorized": true}}}', "'authorized'"),
            (b'{"body": {"decision": {"x": NaN}}}', "invalid_json"),
            (b'{"body": {"decision": {"x": "\xff"}}}', "invalid_json"),
            (b'{"body": {"decision": {"x": "\\ud800"}}}', "lone_surrogate"),
        ]:
            call = b'"method":"tools/call","params":{"name":"na_boundary_verify","arguments":%s}'
            host.write(b'{"jsonrpc":"2.0","id":"bad",%s}\r\n' % (call % arguments))
            error = host.answer("bad")["result"]["structuredContent"]["error"]
            assert (error["code"], reason in error["message"]) == ("invalid_record", True)

        long = host.request("tools/call", name="gm_search", arguments={"query": "x" * 10**6})
        assert long["error"]["data"] == {"code": "input_too_large"}
        host.write(b"no JSON\n")
        assert host.call("nothing")["structuredContent"]["error"]["code"] == "unknown_tool"
        assert len(scripted.requests) == 4

        host.begin("tools/call", name="na_health_healthz")
        [last] = host.finish()
        assert (last["result"]["isError"], host.wait()) == (False, 0)


async def test_calls_past_the_limit_are_told_busy_and_never_sent(scripted, tmp_path, monkeypatch):
    monkeypatch.setattr(app, "MAX_IN_FLIGHT", 2)
    scripted.answer = scripted.stall
    with Tools(tmp_path, **scripted.config) as tools, Workers() as workers:
        async with Client(app.Handlers(tools.session, workers).server()) as client:
            slow = asyncio.gather(*(client.call_tool("na_crl_get_crl") for _ in range(2)))
            try:
                await asyncio.to_thread(until, lambda: len(scripted.requests) == 2)
                refused = await client.call_tool("na_crl_get_crl")
                assert refused.is_error
                assert refused.structured_content["error"]["code"] == "busy"
                for request in (client.list_tools, client.list_resources):
                    with pytest.raises(MCPError, match="2 calls are in progress"):
                        await request()
            finally:
                scripted.released.set()
            assert not any(result.is_error for result in await slow)
            assert not (await client.call_tool("na_crl_get_crl")).is_error
    assert len(scripted.requests) == 3


def test_it_is_published_with_wrap_and_the_keys_stay_behind(authority, tmp_path):
    with Bridge(tmp_path) as bridge:
        provider = bridge.wrap(command=[SERVER, "--config", authority.config_file])
        read, write = provider.cap("gm_read"), provider.cap("gm_write")
        host = bridge.serve(provider, "--allow-capability", read)
        issue = {"name": "na_attestations_issue_attestation", "arguments": {"body": SUBJECT}}
        before = len(authority.requests)
        assert host.invoke(write, **issue)["isError"]
        assert host.invoke(read, **issue)["structuredContent"]["error"]["code"] == "wrong_dispatch"
        assert len(authority.requests) == before
        bridge.pins.approve(write)
        made = host.invoke(write, **issue)["structuredContent"]
        its = {"path": {"attestation_id": f"{made['handle']}/attestation_id"}}
        stored = host.invoke(read, name="na_attestations_get_attestation", arguments=its)
        assert stored["structuredContent"]["result"]["attestation"] == made["result"]


def test_check_contacts_no_authority(scripted, tmp_path):
    cli = Cli(tmp_path, SERVER)
    report = cli.json("--check", "--config", cli.write("mcp.json", json.dumps(scripted.config)))
    assert (report["http_operations"], report["profiles"]) == (116, ["read", "verify"])
    assert scripted.requests == []


def test_a_bad_config_stops_it_with_one_line(tmp_path):
    cli = Cli(tmp_path, SERVER)
    code, out, err = cli.run("--config", cli.write("mcp.json", '{"timeout": 5}'))
    assert (code, out, len(err.splitlines())) == (2, "", 1)
    assert "mcp.json: timeout: unknown key" in err
