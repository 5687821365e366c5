"""Snapshots, names, keys and diffs beside the original's, and real servers' tool lists."""

import json
import os
import re
from pathlib import Path

import pytest

from tests.conformance.bridge import ALLOW_CONSUMER, attach, wrap
from tests.conformance.sides import PEER, ordered
from tests.support import typegen
from tests.support.typegen import contents, descriptor, from_mcp, generate_all, record, snapshot_of
from tests.typegen.samples import TEXT, WHOLE, array, ref

pytestmark = pytest.mark.conformance

NESTED = record(page=record(size="integer"), hits=array(record(at=ref("geo_point"))))
NESTED |= {"$defs": {"geo_point": record(x="number")}}
TOOLS = [
    descriptor("acme/web.search", NESTED, record(ok="boolean"), tags=("web",)),
    descriptor("3d-print", record(**{"class": "string", "a-b": "string", "camelCase": "string"})),
    descriptor("getWeather--X_y"),
    descriptor("none", input_schema=None),
]


def generate(sides, language, *flags):
    return sides.json(f"typegen generate --from-snapshot s --out out --language {language}", *flags)


def names_in(side, pattern):
    files = contents(side.home / "out").items()
    return {(f, n) for f, text in files for n in re.findall(pattern, text.decode(), re.MULTILINE)}


@pytest.mark.parametrize(
    ("language", "metadata", "pattern"),
    [
        (
            "python",
            "_meta.json",
            r"^(?:class |async def |    (?=\w+: ))?(?!_M|Source)(\w+)(?:\(| = |: )",
        ),
        ("ts", "meta.json", r"^export (?:interface|type|const|async function) (\w+)"),
    ],
)
def test_generate_has_the_same_names_and_keys(sides, language, metadata, pattern):
    sides.write("s", snapshot_of(*TOOLS))
    original, ours = (
        ordered(each, wording=["files_written"]) for each in generate(sides, language)
    )
    assert original == ours
    original, ours = (json.loads((side.home / "out" / metadata).read_text()) for side in sides)
    assert ordered(ours) == ordered(original | {"generator": "netmesh"})
    original, ours = (names_in(side, pattern) for side in sides)
    assert len(original) >= 12
    assert {(file, name) for file, name in original - ours if not file.endswith(".pyi")} == set()

    # Ours takes over the original's folder, and leaves nothing of it behind.
    line = ("typegen", "generate", "--from-snapshot", "s", "--language", language, "--out")
    sides.ours.json(*line, sides.original.home / "out")
    assert contents(sides.original.home / "out") == contents(sides.ours.home / "out")


@pytest.mark.parametrize(
    ("flags", "count"),
    [("--tag web x", 1), ("--tool 3d-print acme/web.search", 2), ("--tag web --tool 3d-print", 0)],
)
def test_filters(sides, flags, count):
    sides.write("s", snapshot_of(*TOOLS))
    assert [each["tool_count"] for each in generate(sides, "ts", *flags.split())] == [count] * 2


def test_each_reads_the_others_snapshot(sides):
    sides.with_identities()
    reports = []
    for side, name in zip(sides, ("theirs", "ours"), strict=True):
        with wrap(side, *ALLOW_CONSUMER) as provider:
            reports.append(side.json("typegen", "snapshot", "--out", name, *attach(provider)))
        sides.write(name, (side.home / name).read_bytes())
    assert list(reports[0]) == list(reports[1])
    # The original does not see wrapped tools.
    assert [report["tool_count"] for report in reports] == [0, 1]
    original, ours = sides.json("typegen diff --from theirs --to ours")
    assert original == ours
    assert [tool["tool_id"] for tool in ours["added"]] == ["echo"]
    generated = sides.json("typegen generate --language ts --from-snapshot ours")
    assert [each["tool_count"] for each in generated] == [1, 1]


def test_diff_details(sides):
    maybe = {"type": ["string", "null"]}
    old = record("b", a=TEXT, b=TEXT, c=maybe, d=TEXT, e={"enum": [1, 2, 3]}, f={"enum": [1]})
    new = record("a", "i", a=TEXT, b=TEXT, c=TEXT, d=maybe, e={"enum": [1]}, f={"enum": [1, 2, 3]})
    old["properties"] |= {
        "g": TEXT,
        "k": record(x=TEXT),
        "aa": TEXT,
        "s": {"enum": ["z", "b", "a"]},
    }
    new["properties"] |= {
        "g": WHOLE,
        "h": TEXT,
        "s": {"enum": ["a"]},
        "i": TEXT,
        "k": record("x", x=TEXT),
    }
    before = [descriptor("t", old, record(a=TEXT)), descriptor("u"), descriptor("v", None, TEXT)]
    after = [descriptor("t", new, record(), version="2", description="new", tags=("x",))]
    after += [descriptor("u", None, TEXT), descriptor("v"), descriptor("w")]
    sides.write("a", snapshot_of(*before))
    sides.write("b", snapshot_of(*after))
    original, ours = sides.json("typegen diff --from a --to b")
    assert ordered(ours) == ordered(original)
    assert sides.codes("typegen diff --from a --to b --exit-code") == [14, 14]


@pytest.mark.parametrize(
    "new",
    [
        [],
        [descriptor("t", record(a=array(record("x", x=TEXT)), n=WHOLE))],
        [descriptor("t", record(a=array(record(x=TEXT)), n=WHOLE | {"minimum": 1}))],
    ],
    ids=["removed", "items", "bound"],
)
def test_breaks_that_the_original_misses(sides, new):
    sides.write("a", snapshot_of(descriptor("t", record(a=array(record(x=TEXT)), n=WHOLE))))
    sides.write("b", snapshot_of(*new))
    assert sides.codes("typegen diff --from a --to b --exit-code") == [0, 14]


def test_exit_codes_and_inspection(sides):
    sides.write("s", snapshot_of())
    sides.write("v2", snapshot_of().replace(b":1,", b":2,"))
    line = "typegen generate --language ts --from-snapshot"
    for rest, code in [("absent", 1), ("v2", 2), ("s --timeout 5", 2), (f"s {PEER}", 2), ("s", 0)]:
        assert sides.codes(f"{line} {rest}") == [code, code], rest
    for inspected in (f"{line} s", f"typegen snapshot --out s {PEER}"):
        original, ours = sides.json(inspected, "--inspect-target")
        assert list(original) == list(ours)
        assert (original["mode"], original["target"]) == (ours["mode"], ours["target"])


@pytest.mark.skipif(not os.environ.get("TOOL_LISTS"), reason="TOOL_LISTS names no folder")
@pytest.mark.parametrize("language", ["python", "ts"])
def test_every_real_tool_generates_imports_and_type_checks(tmp_path, language):
    lists = sorted(Path(os.environ["TOOL_LISTS"]).glob("*.json"))
    tools = [
        t for path in lists for t in from_mcp(path.stem, json.loads(path.read_text())["tools"])
    ]
    assert tools
    folder = tmp_path / "real"
    modules = generate_all(tools, language, folder / "tools")
    if language == "ts":
        typegen.tsc(folder)
        script = 'console.log(Object.keys(require("./tools/index.js")).length)'
        assert int(typegen.run("node", "-e", script, cwd=folder)) == 2 * len(tools)
    else:
        package = typegen.load(folder / "tools")
        assert [getattr(package, name).TOOL_ID for name in modules.values()] == list(modules)
        typegen.mypy(folder)
