"""The three commands as processes, and live capture from both kinds of provider."""

import json

import pytest

from netmesh import Mesh
from tests.mcp.team import Team
from tests.support import typegen
from tests.support.cli import Cli
from tests.support.mcp import Bridge
from tests.support.typegen import contents, descriptor, load, record, snapshot_of
from tests.typegen.samples import FEATURES

SHOP = """
from collections.abc import Iterator
from netmesh import tool

@tool
def count(to: int) -> Iterator[int]:
    yield from range(to)

@tool(tags=["sales"])
def echo(message: str | None = "absent") -> str | None:
    return message
"""

CALLER = """
import { MeshClient, MeshError } from "./ts/client.js";
import { callCount, callShopEcho, callWrappedEcho } from "./ts/index.js";

declare const console: { log(text: string): void };
const reason = (error: unknown) => (error instanceof MeshError ? error.message : "");

async function main() {
  const args = ["--joined", "user", "--bind", "127.0.0.1:0"];
  const mesh = new MeshClient({ args, allow: ["shop/count", "shop/echo", "wrapped/echo"] });
  const results = await Promise.all([
    callCount(mesh, { to: 3 }),
    callShopEcho(mesh, {}),
    callShopEcho(mesh, { message: null }),
    callWrappedEcho(mesh, { message: "hi" }),
    mesh.call("echo", {}).catch(reason),
    mesh.call("absent", {}).catch(reason),
    mesh.call("other/secret", {}).catch(reason),
    new MeshClient({ command: "./absent" }).call("count", {}).catch(reason),
  ]);
  await mesh.close();
  console.log(JSON.stringify([...results, await callCount(mesh, { to: 1 }).catch(reason)]));
}
main();
"""


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.mark.parametrize("language", ["python", "ts"])
def test_output_is_repeatable_and_a_skipped_tool_is_named(cli, language):
    cli.write("s.json", snapshot_of(*FEATURES, descriptor("bad", "{")))
    line = ("typegen", "generate", "--language", language, "--from-snapshot", "s.json", "--out")
    for seed in "12":
        result = cli.run(*line, seed, env={"PYTHONHASHSEED": seed})
    assert result.json() == {
        "language": language,
        "tool_count": len(FEATURES),
        "files_written": len(contents(cli.home / "2")),
        "skipped": ["bad"],
        "out": "2",
    }
    assert "'bad': its input schema is not JSON" in result.err
    assert contents(cli.home / "1") == contents(cli.home / "2")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "s.json is not a usable snapshot"),
        (["--wait", "1s"], "remove --wait"),
        (["--timeout", "5", "--bind", "[::]:0"], "--bind, --t"),
    ],
)
def test_bad_input_exits_two_and_writes_nothing(cli, flags, cause):
    cli.write("s.json", "{}")
    result = cli.run("typegen", "generate", "--language", "ts", "--from-snapshot", "s.json", *flags)
    assert (result.code, result.out, cause in result.err) == (2, "", True)
    assert [path.name for path in cli.home.iterdir()] == ["s.json"]


def test_diff_exits_fourteen_when_asked_and_still_reports(cli):
    cli.write("a", snapshot_of(descriptor("t", record(a="string"))))
    cli.write("b", snapshot_of(descriptor("t", record("a", a="string"))))
    assert cli.json("typegen", "diff", "--from", "b", "--to", "a", "--exit-code")["changed"]
    report = cli.json("typegen", "diff", "--from", "a", "--to", "b")
    result = cli.run("typegen", "diff", "--from", "a", "--to", "b", "--exit-code")
    assert (result.code, json.loads(result.out), report["breaking_count"]) == (14, report, 1)


def test_both_kinds_of_tool_are_captured_and_called_in_both_languages(tmp_path):
    with Team(tmp_path) as team:
        for name in ("provider", "user"):
            team.join(name)
        cli, own = team.cli, ("--joined", "user", "--bind", "127.0.0.1:0")
        wanted = ("--tool", "count", "shop/echo", "wrapped/echo", "--timeout", "60s")
        early = team.enter_context(cli.start("typegen", "snapshot", "--out", "s", *wanted, *own))
        team.callback(early.kill)
        wrapped = team.publish("provider", "wrapped", "--allow-members")
        cli.write("shop.py", SHOP)
        flags = ("--joined", "provider", "--bind", "127.0.0.1:0", "--allow-members")
        shop = team.enter_context(cli.start("serve", "shop", *flags))
        team.callback(shop.terminate)
        assert json.loads(early.communicate()[0])["tool_count"] == 3

        missing = cli.run(
            "typegen", "snapshot", "--out", "x", "--tool", "no", "--timeout", "2s", *own
        )
        assert (missing.code, (cli.home / "x").exists()) == (7, False)
        cli.json("typegen", "generate", "--language", "python", "--out", "py", *own)
        cli.json("typegen", "generate", "--language", "ts", "--out", "ts", "--from-snapshot", "s")
        assert wrapped.invocations() == []
        py = load(cli.home / "py")

        async def call():
            async with Mesh.joined(cli.home / "user", bind="127.0.0.1:0") as mesh:
                echo, other, three = py.shop_echo, py.wrapped_echo, py.count.CountRequest(to=3)
                assert [n async for n in py.count.stream_count(mesh, three)] == [0, 1, 2]
                return [
                    await py.count.call_count(mesh, three),
                    await echo.call_shop_echo(mesh, echo.ShopEchoRequest()),
                    await echo.call_shop_echo(mesh, echo.ShopEchoRequest(message=None)),
                    await other.call_wrapped_echo(mesh, other.WrappedEchoRequest(message="hi")),
                ]

        said = {"content": [{"type": "text", "text": "hi"}]}
        assert team.wait(call()) == [[0, 1, 2], "absent", None, said]

        cli.write("main.ts", CALLER)
        typegen.tsc(cli.home)
        results = json.loads(typegen.run("node", "main.js", cwd=cli.home, env=cli.env))
        assert results[:4] == [[0, 1, 2], "absent", None, said]
        causes = ["may mean", "No provider offers", "other", "did not start", "closed"]
        assert [
            cause for cause, text in zip(causes, results[4:], strict=True) if cause in text
        ] == causes


def test_a_refusal_is_an_error_and_not_an_empty_snapshot(tmp_path):
    with Bridge(tmp_path) as bridge:
        flags = bridge.flags("stranger", bridge.wrap())
        result = bridge.cli.run("typegen", "snapshot", "--out", "s", *flags)
    assert (result.code, "denied by the provider" in result.err) == (5, True)
    assert not (tmp_path / "s").exists()


def test_finding_nothing_replaces_no_earlier_output(tmp_path):
    with Bridge(tmp_path) as bridge:
        flags = (*bridge.flags("consumer", bridge.wrap()), "--out", "kept")
        kept = bridge.cli.write("kept/index.ts", "earlier")
        line = ("typegen", "generate", "--language", "ts", "--tag", "absent", "--timeout", "4s")
        result = bridge.cli.run(*line, *flags)
    assert (result.code, kept.read_text()) == (3, "earlier")
    assert "is left as it is" in result.err
