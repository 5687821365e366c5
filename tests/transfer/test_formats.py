"""Refs and manifests. `make conformance` compares them with the original's."""

import contextlib
import posixpath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh import NetMeshError, UsageError
from netmesh.contracts import manifest
from netmesh.contracts.content_ref import CHUNK_SIZE, Chunk, Ref, digest, parse_ref_or_hash
from netmesh.contracts.manifest import BadManifest, Directory, File, Symlink
from netmesh.store.assembly import refuse_folded_twins
from netmesh.store.content_sources import send_blob
from netmesh.wire import leb128

HI = "0b8b60248fad7ac6dfac221b7e01a8b91c772421a15b387dd1fb2d6a94aee438"
REF = Ref((Chunk(digest(b"x"), 1),))
TWO = Ref((Chunk(bytes(32), CHUNK_SIZE), Chunk(bytes(32), 1)))

hashes = st.binary(min_size=32, max_size=32)
refs = st.builds(
    lambda full, last, uri: Ref((*(Chunk(each, CHUNK_SIZE) for each in full), last), uri),
    st.lists(hashes, max_size=3),
    st.builds(Chunk, hashes, st.integers(1, CHUNK_SIZE)),
    st.binary(max_size=20),
)
names = st.sampled_from([b"a", b"b", b"a", b"..", b".", b"", b"\0"])
paths = st.lists(names, min_size=1, max_size=2).map(b"/".join)
entries = st.one_of(
    st.builds(File, paths, st.just(0o644), st.just(REF)),
    st.builds(Directory, paths, st.just(0o755)),
    st.builds(Symlink, paths, st.just(b"..")),
)


def test_known_encodings():
    assert str(send_blob(b"hi\n")) == f"b0b1b2b301{HI}0300000000000000{b'mesh://transfer'.hex()}"
    assert manifest.encode([]) == b"\x01\x00"


@given(refs)
def test_a_ref_comes_back_as_people_paste_it(ref):
    text = str(ref)
    assert Ref.parse(text) == ref
    assert parse_ref_or_hash(f"\ufeff {text[:31].upper()}\r\n{text[31:]}\n") == ref


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "hex"),
        ("abc", "hex"),
        ("00" * 40, "unknown kind"),
        (str(REF)[:80], "cut short"),
        (str(TWO)[:-2], "ends early"),
        (str(TWO) + "00", "size"),
        (str(Ref((Chunk(bytes(32), CHUNK_SIZE + 1),))), "more than 4 MiB"),
        (str(Ref(TWO.chunks[::-1])), "4 MiB each"),
        ("b0b1b2b3020100" + "00" + leb128.encode(2**60).hex(), "1 TiB"),
        ("b0b1b2b3020100" + "01", "erasure"),
    ],
)
def test_a_malformed_ref_is_refused(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_ref_or_hash(text)


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        *(([File(path, 0, REF)], "plain relative") for path in (b"", b"/a", b"../a", b"a\0")),
        ([Directory(b"a", 0), File(b"a/../../b", 0, REF)], "plain relative"),
        ([Symlink(b"a", b".."), File(b"a/b", 0, REF)], "not inside a listed directory"),
        ([File(b"a/b", 0, REF)], "not inside a listed directory"),
        ([Directory(b"a", 0), Symlink(b"a", b"..")], "twice"),
        ([Symlink(b"a", b"../b"), File(b"a", 0, REF)], "twice"),
        ([Symlink(b"a", b"")], "impossible target"),
        ([File(b"a" * 4096, 0, REF)], "longer"),
        ([Directory(b"/".join([b"a"] * depth), 0) for depth in range(1, 258)], "deep"),
    ],
)
def test_an_unsafe_manifest_is_refused(listed, cause):
    with pytest.raises(BadManifest, match=cause):
        manifest.decode(manifest.encode(listed))


def test_the_count_is_checked_before_any_entry_is_read():
    with pytest.raises(BadManifest, match="at most 1,000,000 entries"):
        manifest.decode(b"\x01" + leb128.encode(1_000_001))


@given(st.lists(entries, max_size=3))
def test_whatever_decodes_stays_inside(listed):
    with contextlib.suppress(BadManifest):
        kinds = {entry.path: type(entry) for entry in manifest.decode(manifest.encode(listed))}
        assert len(kinds) == len(listed)
        for path in kinds:
            assert posixpath.normpath(b"/root/" + path) == b"/root/" + path
            assert b"/" not in path or kinds[posixpath.dirname(path)] is Directory


@given(st.data())
def test_a_damaged_manifest_raises_nothing_else(data):
    good = manifest.encode([Directory(b"a", 1), File(b"a/b", 1, TWO), Symlink(b"c", b"a")])
    at = data.draw(st.integers(0, len(good) - 1))
    with pytest.raises(BadManifest):
        manifest.decode(good[:at])
    with contextlib.suppress(BadManifest):
        manifest.decode(good[:at] + data.draw(st.binary(max_size=3)) + good[at + 1 :])


@pytest.mark.parametrize("twins", [("README", "readme"), ("\u00e9", "e\u0301")])
def test_names_that_a_folding_file_system_would_merge(twins):
    refuse_folded_twins([File(twins[0].encode(), 0, REF), File(b"other", 0, REF)])
    with pytest.raises(BadManifest, match="one name"):
        refuse_folded_twins([File(name.encode(), 0, REF) for name in twins])


def test_decoding_stops_once_the_content_is_far_over_the_limit(monkeypatch):
    monkeypatch.setattr(manifest, "MAX_FILE_SIZE", 2 * CHUNK_SIZE)
    encoded = manifest.encode(File(b"%d" % number, 0o644, TWO) for number in range(9))
    with pytest.raises(NetMeshError, match=f"more than {3 * CHUNK_SIZE:,} bytes, over the limit"):
        manifest.decode(encoded, 1000)
    assert len(manifest.decode(encoded, 9 * TWO.size)) == 9
