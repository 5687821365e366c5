"""Refs, manifests and reports of the transfer commands. Each pair is the original's, then ours."""

import os

import pytest

from netmesh.contracts.content_ref import CHUNK_SIZE
from tests.conformance.sides import KEY, PEER, ROOT, ordered
from tests.support.trees import noise, varied_tree

pytestmark = pytest.mark.conformance


def same(pair):
    original, ours = (ordered(each, wording=("reason",)) for each in pair)
    assert ours == original


@pytest.mark.parametrize("size", [0, 1, CHUNK_SIZE, CHUNK_SIZE + 1, 2 * CHUNK_SIZE])
def test_the_ref_of_a_file(sides, size):
    sides.write("file", noise(size))
    same(sides.json("transfer send-blob file"))


def test_stdin_and_staging(sides):
    same(sides.json("transfer send-blob - --store s", stdin="text"))


def test_the_ref_of_a_directory(sides, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    tree = varied_tree(tmp_path / "tree")
    (tree / "a" / "deep" / "755").chmod(0o6755)
    os.mkfifo(tree / "pipe")
    for source in (empty, tree, ROOT / "docs"):
        same(sides.json("transfer send-dir", source))


def test_a_manifest_of_several_chunks(sides, tmp_path):
    for number in range(1100):
        (tmp_path / str(number)).symlink_to("x" * 4000)
    same(pair := sides.json("transfer send-dir", tmp_path))
    assert pair[0]["manifest_size"] > CHUNK_SIZE


@pytest.mark.parametrize(
    "line",
    [
        "send-blob - --store s",
        "send-dir d",
        f"recv-blob --blob-ref {KEY} --out x {PEER}",
        f"recv-dir --remote-ref {KEY} --out x --from 7 {PEER}",
        f"status 1 {PEER}",
    ],
    ids=lambda line: line.split()[0],
)
def test_inspection(sides, line):
    same(sides.json(f"transfer {line} --inspect-target"))


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("send-blob absent", 1),
        ("send-blob .", 3),
        ("send-dir absent", 2),
        (f"recv-blob --blob-ref abcd --out x {PEER}", 2),
        (f"cancel x {PEER}", 2),
    ],
)
def test_exit_codes(sides, line, code):
    assert sides.codes(f"transfer {line}") == [code, code]


def test_only_ours_keeps_a_name_that_is_not_utf_8(sides, tmp_path):
    refs = []
    for name in (b"\xfe", b"\xff"):
        (file := tmp_path / os.fsdecode(name)).touch()
        refs.append([each["remote_ref"] for each in sides.json("transfer send-dir", tmp_path)])
        file.unlink()
    assert [first == second for first, second in zip(*refs, strict=True)] == [True, False]
