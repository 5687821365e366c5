"""The official SDK asks real servers the same things directly and through the mesh."""

import asyncio
import socket
import subprocess
import sys
from pathlib import Path

import mcp_types as types
import pytest
from mcp import Client, MCPError, StdioServerParameters

from netmesh.contracts.names import pinned_names
from netmesh.mcp.jsonrpc import JsonRpcError
from netmesh.mcp.upstream.session import Upstream
from tests.mcp.rig import Rig, official_host

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")

ROOT = Path(__file__).parents[2]
EVERYTHING = [sys.executable, "-P", str(ROOT / "tests/support/mcp_everything.py")]
QUIET = {"FASTMCP_CHECK_FOR_UPDATES": "off"}
MODES = ("legacy", "auto")


def plain(model):
    """Less what names the server that answered, or says how long to keep the answer."""
    fields = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    fields.get("_meta", {}).pop("io.modelcontextprotocol/serverInfo", None)
    own = ("ttlMs", "cacheScope")
    return {key: value for key, value in fields.items() if key not in own and value != {}}


class Interview:
    """A host's answers and what it heard. Through the mesh, only names and titles differ."""

    def __init__(self, node_id=None):
        self._node_id, self.heard = node_id, []

    def callbacks(self):
        async def elicit(_, params):
            self.heard.append(params.message)
            return types.ElicitResult(action="accept", content={"colour": "teal"})

        async def sample(_, params):
            text = types.TextContent(text=params.messages[0].content.text.upper())
            return types.CreateMessageResult(role="assistant", content=text, model="m")

        async def roots(_):
            return types.ListRootsResult(roots=[types.Root(uri="file:///project")])

        async def log(params):
            self.heard.append(plain(params))

        return {
            "elicitation_callback": elicit,
            "sampling_callback": sample,
            "list_roots_callback": roots,
            "logging_callback": log,
            "log_level": "warning",
        }

    def tool(self, name):
        return next(iter(pinned_names([f"{self._node_id}/s/{name}"]))) if self._node_id else name

    def prompt(self, name):
        return f"s_{name}" if self._node_id else name

    async def tools(self, client, calls):
        listed = [plain(each) for each in (await client.list_tools()).tools]
        by_name = {each.pop("name"): each | {"title": None} for each in listed}
        seen = {"count": len(listed) - (5 if self._node_id else 0)}

        async def progress(*step):
            self.heard.append(step)

        for name, arguments in calls:
            options = {"progress_callback": progress, "meta": {"example.com/in": [1]}}
            result = await client.call_tool(self.tool(name), arguments, **options)
            seen[name] = (by_name[self.tool(name)], plain(result))
        return seen

    async def library(self, client, uris, prompt, arguments):
        [listed] = (await client.list_prompts()).prompts
        assert listed.name == self.prompt(prompt)
        return {
            "resources": plain(await client.list_resources()),
            "read": [plain(await client.read_resource(uri)) for uri in uris],
            "listed": plain(listed) | {"name": None},
            "prompt": plain(await client.get_prompt(listed.name, arguments)),
        }


async def everything(interview, client):
    calls = [("add", {"a": 2**60, "b": 1}), ("place", {"region": " Zürich"})]
    calls += [(name, {}) for name in ("fail", "media", "work", "interview")]
    seen = await interview.tools(client, calls)
    uris = ["memo://readme", "memo://logo", "city://Oslo"]
    seen |= await interview.library(client, uris, "review", {"language": "Go"})
    seen["templates"] = plain(await client.list_resource_templates())
    for ref in (
        types.PromptReference(name=interview.prompt("review")),
        types.ResourceTemplateReference(uri="city://{name}"),
    ):
        seen[ref.type] = plain(await client.complete(ref, {"name": "name", "value": "O"}))
    with pytest.raises(MCPError) as missing:
        await client.read_resource("memo://absent")
    assert missing.value.code in (-32002, -32602)
    return seen | {"heard": sorted(map(repr, interview.heard))}


@pytest.fixture(scope="module")
def everything_url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        argv, keep = [*EVERYTHING, str(listener.fileno())], [listener.fileno()]
        with subprocess.Popen(argv, pass_fds=keep, env=QUIET) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("era", ["legacy", "modern"])
async def test_a_server_with_every_feature(era, transport, everything_url, tmp_path, monkeypatch):
    async def refuse(_):
        raise JsonRpcError(-32601, "this test wants the handshake")

    if era == "legacy":
        monkeypatch.setattr(Upstream, "_discover", refuse)
    command = {"command": EVERYTHING[0], "args": EVERYTHING[1:], "env": QUIET}
    async with Rig(tmp_path) as rig:
        await rig.publish({"s": {"url": everything_url} if transport == "http" else command})
        url = await (await rig.consumer()).listen()
        for mode in MODES:
            answers = []
            for where, node_id in ((everything_url, None), (url, rig.provider.identity.node_id)):
                interview = Interview(node_id)
                async with official_host(where, mode, **interview.callbacks()) as client:
                    answers.append(await everything(interview, client))
            direct, bridged = answers
            assert bridged == direct
            assert bridged["interview"][1]["content"][0]["text"] == "teal HELLO file:///project"
            assert len(bridged["heard"]) == 5


async def compare(tmp_path, argv, ask, modes=MODES):
    async def direct(mode):
        async with Client(StdioServerParameters(command=argv[0], args=argv[1:]), mode=mode) as host:
            return await ask(Interview(), host)

    async with Rig(tmp_path) as rig:
        expected = asyncio.gather(*map(direct, modes))
        await rig.publish({"s": {"command": argv[0], "args": argv[1:]}})
        url = await (await rig.consumer()).listen()
        for mode, answers in zip(modes, await expected, strict=True):
            async with official_host(url, mode) as host:
                assert await ask(Interview(rig.provider.identity.node_id), host) == answers
    return answers


async def test_mcp_server_time(tmp_path):
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo", "time": "03:00"}
    calls = [("convert_time", zones), ("get_current_time", {"timezone": "Nowhere/Land"})]
    argv = [sys.executable, "-m", "mcp_server_time"]
    answers = await compare(tmp_path, argv, lambda interview, host: interview.tools(host, calls))
    assert answers["convert_time"][1]["structuredContent"]["time_difference"] == "+9.0h"


async def test_mcp_server_git(tmp_path):
    (repository := tmp_path / "repository").mkdir()
    (repository / "file").write_text("é\n")
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add a file"]):
        subprocess.run([*git, *words], cwd=repository, check=True)
    where = {"repo_path": str(repository)}
    calls = [("git_status", where), ("git_log", where), ("git_show", where | {"revision": "HEAD"})]
    argv = [sys.executable, "-m", "mcp_server_git"]
    answers = await compare(tmp_path, argv, lambda interview, host: interview.tools(host, calls))
    assert "Add a file" in str(answers["git_log"])


@pytest.mark.install
async def test_mcp_server_sqlite(tmp_path):
    """It speaks only the legacy era, and needs an older SDK than ours."""
    uv, python = Path(sys.executable).with_name("uv"), tmp_path / "env/bin/python"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, tmp_path / "env"], check=True)
    install = ["pip", "install", "-q", "--system-certs", "--python", python]
    subprocess.run([uv, *install, "mcp-server-sqlite==2025.4.25", "mcp<2"], check=True)

    async def ask(interview, host):
        calls = [("read_query", {"query": "SELECT 6 * 7"}), ("list_tables", {})]
        library = await interview.library(host, ["memo://insights"], "mcp-demo", {"topic": "tea"})
        return library | await interview.tools(host, calls)

    argv = [str(python.with_name("mcp-server-sqlite")), "--db-path", str(tmp_path / "db")]
    assert "42" in str((await compare(tmp_path, argv, ask))["read_query"])
