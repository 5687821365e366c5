"""Reading a services file, and running its servers on a node."""

import asyncio
import json
from pathlib import Path

import pytest
from hypothesis import given

from netmesh import Access, Identity, RpcError, UsageError
from netmesh.mcp import host_file
from netmesh.mcp.client import Client
from netmesh.mcp.hosting import host_services
from netmesh.mcp.services_file import BrokenService, load_services
from netmesh.services.catalog_view import watch_catalogs
from netmesh.store.documents import Document
from tests.mcp.rig import fixture_server, node
from tests.support import json_values
from tests.support.mcp import is_gone, read_lines

SECRET = "s3cret-value"
GOOD = {"command": "server"}


@pytest.fixture
def load(tmp_path):
    def load(servers, mode=0o600):
        path = tmp_path / "services.json"
        path.write_text(
            servers if isinstance(servers, str) else json.dumps({"mcpServers": servers})
        )
        path.chmod(mode)
        return load_services(path)

    return load


def test_a_hosts_file_is_read_as_it_is_saved(load):
    key = Identity.generate().entity_id
    servers = {
        "My Time": {"type": "stdio", "command": "t", "args": ["-p", 80], "env": {"A_KEY": SECRET}},
        "open": GOOD | {"allow": "members", "alwaysAllow": ["x"], "enabled": True},
        "some": GOOD | {"allow": ["0x10", key.hex()], "disabledTools": [], "tools": ["*"]},
        "cline": GOOD | {"transportType": "stdio", "timeout": 60, "autoApprove": []},
        "off": GOOD | {"disabled": True},
        "not on": GOOD | {"enabled": False, "disabled": False},
    }
    text = json.dumps({"theme": "dark", "mcpServers": servers}, indent=2)
    time, opened, some, cline = load("\ufeff" + text.replace("\n", "\r\n"))
    assert (time.name, time.command.argv) == ("my-time", ["t", "-p", "80"])
    assert (time.command.env, time.traits.credential_status) == ({"A_KEY": SECRET}, "credentialed")
    assert SECRET not in repr(time)
    assert cline.rules.timeout == 60
    assert [each.access for each in (time, opened, some)] == [
        Access.OWNER,
        Access.PUBLIC,
        Access.allow(16, key),
    ]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("server", "must be an object"),
        ({}, 'needs a "command"'),
        ({"url": "http://127.0.0.1:1", "type": "sse"}, "HTTP+SSE transport"),
        ({"url": "http://127.0.0.1:1", "transportType": "sse"}, "HTTP+SSE transport"),
        ({"url": f"ftp://127.0.0.1/{SECRET}"}, "http:// or https://"),
        ({"url": f"http://me:{SECRET}@127.0.0.1"}, "user or password"),
        ({"url": "http://127.0.0.1", "headers": {"A": f"{SECRET}\r\nB: c"}}, "one line"),
        ({"url": "http://127.0.0.1", "headers": {"Host": "other"}}, "the bridge sets"),
        (GOOD | {"url": "http://127.0.0.1"}, "go together"),
        (GOOD | {"env": {"A": "${input:key}"}}, "only an editor"),
        (GOOD | {"env": {"A": "${env:NO_SUCH_VARIABLE}"}}, "is not set"),
        (GOOD | {"envFile": "absent.env"}, "cannot read"),
        (GOOD | {"timeout": "soon"}, "must be a duration"),
        (GOOD | {"toolTimeouts": {"a": 0}}, "above zero"),
        (GOOD | {"isolate": "yes"}, "true or false"),
        (GOOD | {"isolated": True}, "did you mean 'isolate'"),
        (GOOD | {"rights": [{"allow": "members"}]}, '"allow" and "tools"'),
        (GOOD | {"includeTools": ["a"], "tools": ["b"]}, "two lists"),
        (GOOD | {"excludeTools": {"a": True}}, "must be text"),
        (GOOD | {"args": SECRET}, "must be a list"),
        (GOOD | {"args": [SECRET + "\0"]}, "no program can be given"),
        (GOOD | {"env": [SECRET]}, "must be an object"),
        (GOOD | {"env": {"A": [SECRET]}}, "the variable 'A'"),
        (GOOD | {"env": {f"A={SECRET}": ""}}, 'holds "="'),
        (GOOD | {"alow": "members"}, "did you mean 'allow'"),
        (GOOD | {"Allow": "members"}, "did you mean 'allow'"),
        (GOOD | {"allow": "member"}, '"members" or a list'),
        (GOOD | {"allow": True}, '"members" or a list'),
        (GOOD | {"allow": ["members"]}, "without a list"),
        (GOOD | {"allow": ["*"]}, "64-bit id"),
        (GOOD | {"disabled": "no"}, "true or false"),
        (GOOD | {"enabled": "false"}, "true or false"),
        (GOOD | {"allow": ["laptop"]}, "entity_id that `net-mesh member ls` shows"),
        (GOOD | {"allow": ["a-laptop-with-a-long-name"]}, "entity_id that `net-mesh member ls`"),
        *(
            (GOOD | {key: ["delete"]}, "looks like a filter")
            for key in ("enabled_tools", "toolFilter", "tool-denylist", "blocklist", "exclude")
        ),
    ],
)
def test_a_bad_entry_breaks_only_itself(load, entry, cause):
    bad, good = load({"bad": entry, "good": GOOD})
    assert (bad.name, cause in bad.problem, SECRET in bad.problem) == ("bad", True, False)
    assert good.access == Access.OWNER


def test_nothing_said_twice_is_guessed_at(load):
    twice = '{"command": "a", "allow": [], "allow": "members"}'
    once = json.dumps(GOOD)
    entries = f'"a": {twice}, "b": {once}, "b": {once}, "c": {once}, "C": {once}'
    services = load(f'{{"mcpServers": {{{entries}}}}}')
    assert [isinstance(each, BrokenService) for each in services] == [True, True, False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'{{"mcpServers":\n{SECRET}', "line 2: not valid JSON"),
        ("[]", "mcpServers"),
        ('{"servers": {}, "mcpServers": {}}', "mcpServers"),
        ('{"mcpServers": {}, "allow": "members"}', "inside the entry"),
    ],
)
def test_a_bad_file_is_an_error(load, text, cause):
    with pytest.raises(UsageError, match=cause) as failure:
        load(text)
    assert SECRET not in str(failure.value)


VS_CODE = """// Servers for this workspace
{
  "inputs": [],
  "servers": {
    /* "old": {"command": "gone"}, */
    "files": {
      "type": "stdio",
      "command": "npx",
      "args": ["-y", "${workspaceFolder}${/}src", "a//b,]", "${NOT_SET}", "${NOT_SET:-x}",],
      "cwd": "${workspaceFolder}",
      "env": {"FROM": "${env:GIVEN}", "KEY": "${file:key}", "UNSET": null},
      "envFile": "${workspaceFolder}/.env", // Not in git.
    },
    "web": {"type": "http", "url": "https://127.0.0.1/mcp",
            "headers": {"Authorization": "Bearer ${GIVEN}"}},
  },
}
"""


@pytest.mark.parametrize("text", [VS_CODE, f'{{"editor.tabSize": 2, "mcp": {VS_CODE}}}'])
def test_an_editors_file_is_read_with_its_comments_and_references(text, tmp_path, monkeypatch):
    monkeypatch.setenv("GIVEN", "given")
    variables = '\ufeff# note\r\nexport A="b c"\r\nFROM=overridden\r\nD=e$f # why\r\n'
    for name, content in ((".env", variables), ("key", f"{SECRET}\r\n")):
        (tmp_path / name).write_bytes(content.encode())
        (tmp_path / name).chmod(0o600)
    (tmp_path / ".vscode").mkdir()
    (file := tmp_path / ".vscode/mcp.json").write_text(text)
    files, web = load_services(file)
    assert files.command.argv == ["npx", "-y", f"{tmp_path}/src", "a//b,]", "${NOT_SET}", "x"]
    assert files.command.env == {"A": "b c", "D": "e$f", "FROM": "given", "KEY": SECRET}
    assert files.command.cwd == str(tmp_path)
    assert web.command.headers == {"authorization": "Bearer given"}
    (tmp_path / ".env").chmod(0o644)
    assert "chmod 600" in load_services(file)[0].problem


@given(json_values.values)
def test_plain_json_is_never_taken_for_a_comment(value):
    text = json.dumps({"a": value, "b": '/* // ", ] \\'}, indent=1)
    assert host_file.parse(Document(Path("f"), text.encode(), UsageError)) == json.loads(text)


def test_only_an_entry_with_variables_needs_a_private_file(load):
    secret, plain = load({"secret": GOOD | {"env": {"A": SECRET}}, "plain": GOOD}, mode=0o644)
    assert "chmod 600" in secret.problem
    assert plain.command.argv == ["server"]


async def test_each_server_starts_fails_and_ends_on_its_own(load, tmp_path, caplog):
    pids = tmp_path / "pids"
    refusal = '{"jsonrpc":"2.0","id":%d,"error":{"code":1,"message":"bad key %s"}}\\n'
    picky = f"for n in 1 2; do read line; printf '{refusal}' $n $KEY; done; read line"
    services = load(
        {
            "hung": fixture_server("--start-delay", 600, "--pid-file", pids),
            "shapeless": 7,
            "missing": {"command": str(tmp_path / "absent")},
            "crash": {"command": "false"},
            "picky": {"command": "sh", "args": ["-c", picky], "env": {"KEY": SECRET}},
            "brief": fixture_server("--only", "leave", allow="members", restart=False),
            "open": fixture_server("--only", "mirror", "--pid-file", pids, allow="members"),
            "shut": fixture_server("--only", "mirror"),
        }
    )
    events = asyncio.Queue()
    async with asyncio.timeout(30), node() as provider, node() as consumer:
        async with host_services(provider, services, events.put_nowait) as hosted:
            seen = [await events.get() for _ in range(7)]
            report = {row["name"]: row for row in hosted.report()}
            assert {name: row["state"] for name, row in report.items()} == {
                "hung": "starting",
                **dict.fromkeys(["shapeless", "missing", "crash", "picky"], "failed"),
                **dict.fromkeys(["brief", "open", "shut"], "running"),
            }
            assert "bad key <hidden>" in report["picky"]["error"]
            assert SECRET not in json.dumps(seen) + caplog.text

            target = await consumer.connect(provider.contact)
            async with watch_catalogs(consumer.attach(target), target) as view:
                found = await view.search("")
                assert [each.key.path for each in found] == ["brief/leave", "open/mirror"]
                with pytest.raises(RpcError, match="status 3"):
                    await target.call("tool/brief/leave", b'{"arguments": {"status": 3}}')
                assert await events.get() == {
                    "event": "server_exited",
                    "name": "brief",
                    "status": 3,
                }
                assert provider.attachment.services.keys() == {"open", "shut"}
                result = await Client(view, None).call("open/mirror", {}, lambda _: None)
                assert bytes(result["structuredContent"]) == b"{}"
                with pytest.raises(RpcError, match="denied"):
                    await target.call("tool/shut/mirror", b"{}")
        assert all(map(is_gone, read_lines(pids)))


async def test_the_revision_follows_the_tools(load):
    async def revisions(*tools):
        events = asyncio.Queue()
        services = load({"s": fixture_server("--only", "redefine", *tools, allow="members")})
        async with node() as mesh, host_services(mesh, services, events.put_nowait), node() as user:
            await events.get()
            before = mesh.attachment.services["s"].revision
            peer = await user.connect(mesh.contact)
            await peer.call("tool/s/redefine", b'{"arguments": {"add": [{"name": "new"}]}}')
            assert (await events.get())["added"] == ["new"]
            return before, mesh.attachment.services["s"].revision

    async with asyncio.timeout(30):
        assert len({*await revisions(), *await revisions("echo")}) == 4


def test_an_entry_can_be_declared_substitutable(load):
    entries = {"a": GOOD | {"substitutable": True}, "b": GOOD}
    kinds = [each.traits.substitutability for each in load(entries)]
    assert kinds == ["provider_equivalent", "provider_local"]
