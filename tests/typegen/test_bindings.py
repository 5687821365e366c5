"""Generated code as its users meet it: imported, type-checked and called."""

import ast
import asyncio
import json
import sys
from datetime import UTC, datetime

import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client
from pydantic import TypeAdapter, ValidationError
from pydantic_core import MISSING

from tests.support import typegen
from tests.support.typegen import from_mcp, generate_all, load
from tests.typegen.samples import FEATURES, HOSTILE, TEXTS, WORDS

PYTHON_USER = """
from netmesh import Mesh
from pydantic_core import MISSING

from tools import count, shop_order as shop


async def use(mesh: Mesh) -> int:
    line = shop.ShopOrderLine(sku="a")
    order = shop.ShopOrderRequest(id="o1", note=None, class_="x", stock={"a": 1}, lines=[line])
    shop.ShopOrderRequest()  # type: ignore[call-arg]
    shop.ShopOrderRequest(id="o1", count=None)  # type: ignore[arg-type]
    shop.ShopOrderRequest(id="o1", colour="blue")  # type: ignore[arg-type]
    shop.ShopOrderRequest(id="o1", stock={"a": "b"})  # type: ignore[dict-item]
    len(order.site)  # type: ignore[arg-type]
    if order.site is not MISSING:
        len(order.site)
    receipt = await shop.call_shop_order(mesh, order)
    shop.ShopOrderRequest(id="o2", lines=receipt.lines)
    return sum([n async for n in count.stream_count(mesh, count.CountRequest())])
"""

TYPESCRIPT_USER = """
import { MeshClient } from "./tools/client.js";
import { callCount, callShopOrder, LabelsRequest, ShopOrderRequest } from "./tools/index.js";

export const labels: LabelsRequest = { other: "a" };
export const good: ShopOrderRequest = { id: "o1", note: null, pair: ["a", 1], data: [{ a: "b" }] };
// @ts-expect-error
export const lacking: ShopOrderRequest = {};
// @ts-expect-error
export const nulled: ShopOrderRequest = { id: "o1", count: null };
// @ts-expect-error
export const blue: ShopOrderRequest = { id: "o1", colour: "blue" };
// @ts-expect-error
export const mistyped: ShopOrderRequest = { id: "o1", stock: { a: "b" } };

export async function use(mesh: MeshClient): Promise<number[]> {
  const sku: string = (await callShopOrder(mesh, good)).lines[0].sku;
  return [sku.length, ...(await callCount(mesh, {}))];
}
"""


@pytest.fixture(scope="module")
def bindings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bindings") / "tools"
    generate_all(FEATURES, "python", folder)
    return load(folder)


class Recorder:
    """Has only the `call` that the Rust net-mesh's bindings ask for."""

    def __init__(self, reply):
        self.reply, self.calls = reply, []

    async def call(self, tool_id, input):
        self.calls.append((tool_id, json.loads(json.dumps(input))))
        return self.reply


async def sent(bindings, request):
    mesh = Recorder({"lines": []})
    await bindings.shop_order.call_shop_order(mesh, request)
    [(tool_id, input)] = mesh.calls
    assert tool_id == "shop/order"
    return input


async def test_absent_and_null_stay_apart(bindings):
    order = bindings.shop_order.ShopOrderRequest
    assert (order(id="o1").note, order(id="o1", note=None).note) == (MISSING, None)
    assert await sent(bindings, order(id="o1", note=None)) == {"id": "o1", "note": None}
    assert await sent(bindings, order(id="o1", note=MISSING)) == {"id": "o1"}
    with pytest.raises(ValidationError):
        order(id="o1", site=None)


async def test_defaults_show_and_are_sent_only_once_changed(bindings):
    shop = bindings.shop_order
    order = shop.ShopOrderRequest(id="o1")
    assert (order.count, order.colour, order.first.sku) == (3, "red", "a")
    assert (order.date, order.wrong_default) == (MISSING, MISSING)
    extra = shop.ShopOrderRequest.model_fields["date"].json_schema_extra
    assert extra == {"provider_default": "2027-01-02"}
    assert await sent(bindings, order) == {"id": "o1"}
    order.lines.append(shop.ShopOrderLine(sku="b"))
    order.first.count = 2
    assert await sent(bindings, order) == {
        "id": "o1",
        "lines": [{"sku": "b"}],
        "first": {"sku": "a", "count": 2},
    }
    assert shop.ShopOrderRequest(id="o1").lines == []


async def test_aliases_and_formats_go_out_as_the_schema_has_them(bindings):
    due = datetime(2027, 1, 2, tzinfo=UTC)
    order = bindings.shop_order.ShopOrderRequest(id="o1", class_="a", x_trace="b", due=due)
    expected = {"id": "o1", "class": "a", "x-trace": "b", "due": "2027-01-02T00:00:00Z"}
    assert await sent(bindings, order) == expected


@pytest.mark.parametrize(
    "wrong",
    [
        *({"id": "x"}, {"count": 10}, {"count": "3"}, {"note": "x" * 21}, {"ratio": 0.6}),
        *({"due": "soon"}, {"due": 5}, {"key": "1"}, {"stock": {"a": -1}}, {"pair": [1, "a"]}),
        *({"pay": {}}, {"parent": {"id": 1}}, {"data": [[1]]}, {"never": 1}, {"unknown": 1}),
    ],
    ids=str,
)
def test_a_request_is_checked_when_it_is_made(bindings, wrong):
    with pytest.raises(ValidationError, match=next(iter(wrong))):
        bindings.shop_order.ShopOrderRequest(**{"id": "o1"} | wrong)


@pytest.mark.parametrize("moment", ["2027-01-02", "2027-01-02T00:00:00Z"])
def test_a_date_and_its_midnight_stay_apart(bindings, moment):
    request = bindings.awkward.AwkwardRequest(moment=moment)
    assert bindings._support.dump(request) == {"moment": moment}
    assert bindings.awkward.AwkwardRequest(moment=request.moment) == request


@pytest.mark.parametrize(
    "wrong", [{"moment": "0"}, {"letters": "1"}, {"huge": 2**64 - 1}, {"half": 0.3}], ids=str
)
def test_awkward_rules_are_kept(bindings, wrong):
    request = bindings.awkward.AwkwardRequest
    assert request(letters="é", huge=2**64, half=1.5).wholes == [2]
    with pytest.raises(ValidationError, match=next(iter(wrong))):
        request(**wrong)


def test_descriptions_and_formats_are_kept(bindings):
    fields = bindings.shop_order.ShopOrderRequest.model_fields
    assert fields["id"].description == "The order's id."
    assert fields["site"].json_schema_extra == {"format": "uri"}
    assert bindings.shop_order.call_shop_order.__doc__.startswith("Place an order.")


async def test_a_reply_is_checked(bindings):
    labels, count = bindings.labels, bindings.count
    assert await labels.call_labels(Recorder({"a": "b"}), labels.LabelsRequest()) == {"a": "b"}
    assert await count.call_count(Recorder([1, 2]), count.CountRequest()) == [1, 2]
    with pytest.raises(ValidationError):
        await labels.call_labels(Recorder({"a": 1}), labels.LabelsRequest())


@pytest.fixture(scope="module")
def everything():
    async def real_tools():
        server = StdioServerParameters(command=sys.executable, args=["-m", "mcp_server_time"])
        async with stdio_client(server, sys.__stderr__) as pipes, ClientSession(*pipes) as session:
            await session.initialize()
            listed = (await session.list_tools()).tools
        return [tool.model_dump(by_alias=True, exclude_none=True) for tool in listed]

    return [*FEATURES, *HOSTILE, *from_mcp("time", asyncio.run(real_tools()))]


def test_python_passes_strict_mypy_and_a_strangers_text_stays_data(
    everything, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path / "project" / "tools"
    modules = generate_all(everything, "python", folder)
    package = load(folder)
    assert sorted(path.name for path in tmp_path.glob("*/*")) == ["tools"]
    assert not (tmp_path / "escaped").exists()

    for text in TEXTS:
        module = getattr(package, modules[text])
        request = next(getattr(module, n) for n in module.__all__ if n.endswith("Request"))
        assert (text, text) == (module.TOOL_ID, module.VERSION)
        [field] = [each for each in request.model_fields.values() if each.alias == text]
        assert (field.default, field.description) == (text, text)
        assert request(choice=text).choice == text
    for source in folder.glob("*/models.py"):
        calls = [n.func for n in ast.walk(ast.parse(source.read_text())) if isinstance(n, ast.Call)]
        called = {getattr(each, "id", None) or each.attr for each in calls}
        assert "regex_engine" not in source.read_text()
        assert called <= {"Field", "ConfigDict", "TypeAliasType", "cast", "model_rebuild"}
    words = {word: {word: [1]} for word in WORDS}
    request = package._support.parse(TypeAdapter(package.words.WordsRequest), words)
    assert (package._support.dump(request), request.model_extra) == (words, {})

    (folder.parent / "user.py").write_text(PYTHON_USER)
    typegen.mypy(folder.parent)


def test_typescript_passes_strict_tsc_and_a_strangers_text_stays_data(everything, tmp_path):
    modules = generate_all(everything, "ts", tmp_path / "tools")
    assert [path.name for path in tmp_path.iterdir()] == ["tools"]
    (tmp_path / "user.ts").write_text(TYPESCRIPT_USER)
    typegen.tsc(tmp_path, "--outDir", "built")
    script = """
        const all = Object.entries(require("./built/tools/index.js"));
        const metas = all.filter(([name]) => name.endsWith("Meta")).map(([, meta]) => meta);
        console.log(JSON.stringify(metas.map((meta) => [meta.toolId, meta.description])));
    """
    seen = dict(json.loads(typegen.run("node", "-e", script, cwd=tmp_path)))
    assert seen == {each.tool_id: each.description for each in everything}
    assert len(modules) == len(everything)
