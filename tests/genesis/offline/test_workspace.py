import json
import os

import pytest

from netmesh.genesis.key_files import encode
from netmesh.genesis.offline import workspace
from tests.support.genesis_mcp import Tools

INSPECT = "gm_local_trust_bundle_inspect"
ROOT = encode(bytes(32))
BUNDLE = json.dumps({"bundle_type": "café"}, indent=1, ensure_ascii=False)


@pytest.fixture
def root(tmp_path, t):
    (tmp_path / "outside.json").write_text(BUNDLE)
    return tmp_path / "workspace"


def test_a_file_reads_the_same_however_it_was_saved(t, root):
    (root / "a dir").mkdir()
    reports = []
    for encoding, newline in (("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")):
        (root / "a dir/b.json").write_text(BUNDLE, encoding=encoding, newline=newline)
        reports.append(t.denied(INSPECT, bundle_path="./a dir//b.json"))
    assert reports[0] == reports[1] == reports[2]
    assert "café" in reports[0]["errors"][0]


def test_no_path_leads_out(t, root):
    (root / "file").symlink_to("../outside.json")
    (root / "dir").symlink_to("..")
    (root / "sub").mkdir()
    os.mkfifo(root / "pipe")
    outside = ("../outside.json", "sub/../../outside.json", "..\\outside.json", "dir/outside.json")
    for path in (
        *outside,
        str(root.parent / "outside.json"),
        "file",
        "pipe",
        "sub",
        "",
        "a\0",
        "no",
    ):
        error = t.error(INSPECT, bundle_path=path)
        assert (error["code"], error["field"]) == ("invalid_arguments", "bundle_path"), path
        assert str(root.parent) not in error["message"]


def test_a_link_inside_a_pack_is_not_followed(t, root):
    (root / "pack").mkdir()
    (root / "pack/manifest.json").symlink_to(root.parent / "outside.json")
    error = t.error("gm_local_audit_verify", pack_dir="pack", root_public_key=t.a[0])
    assert "symbolic link" in error["message"]


def test_files_over_the_limit_are_refused_whole(root):
    with Tools(root, workspace=".", max_input_bytes=1024) as t:
        for name in "ab":
            (root / name).write_text("{}".ljust(1024))
        t.denied(INSPECT, bundle_path="a")
        error = t.error("gm_local_audit_verify", pack_dir=".", root_public_key=ROOT)
        assert error["code"] == "input_too_large"
        (root / "a").write_text("{}".ljust(1025))
        assert t.error(INSPECT, bundle_path="a")["code"] == "input_too_large"
        root.joinpath(*"d" * 20).mkdir(parents=True)
        assert (
            "deep"
            in t.error("gm_local_audit_verify", pack_dir="d", root_public_key=ROOT)["message"]
        )


def test_one_call_reads_a_bounded_number_of_entries(t, root, monkeypatch):
    monkeypatch.setattr(workspace, "MAX_ENTRIES", 4)
    for name in ("pack/a", "pack/sub/b", "anchors/c.json"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("[]")
    ask = {"pack_dir": "pack", "anchors_path": "anchors", "root_public_key": ROOT}
    assert "no anchors" in t.error("gm_local_audit_verify", **ask)["message"]
    (root / "pack/sub/d").touch()
    error = t.error("gm_local_audit_verify", **ask)
    assert (error["code"], error["field"]) == ("input_too_large", "anchors_path")


@pytest.mark.parametrize("data", [b'{"a": 1, "a": 2}', b"[]", b"\xff", b"", b"top secret"])
def test_what_is_not_one_strict_object_is_refused_unquoted(t, root, data):
    (root / "b").write_bytes(data)
    error = t.error(INSPECT, bundle_path="b")
    assert (error["code"], "secret" in error["message"]) == ("invalid_record", False)


def test_without_a_workspace_the_error_names_the_key(tmp_path):
    with Tools(tmp_path) as t:
        assert t.error(INSPECT, bundle_path="b")["key"] == "workspace"
