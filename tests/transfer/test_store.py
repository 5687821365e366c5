import contextlib
import io
import os
import sqlite3
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from netmesh import NetMeshError, UsageError
from netmesh.contracts.content_ref import CHUNK_SIZE, digest
from netmesh.store.content import ChunkMissing, ContentStore, Staging
from netmesh.store.content_sources import SourceChanged, send_blob, send_dir
from tests.support.trees import noise, varied_tree

LARGE = noise(200_000)


def read(store, ref):
    return b"".join(store.read([chunk.hash]) for chunk in ref.chunks)


def chunk_files(store):
    return list(store.path.glob("chunks/*/*"))


@pytest.mark.parametrize(("size", "chunks"), [(0, 1), (CHUNK_SIZE, 1), (CHUNK_SIZE + 1, 2)])
def test_every_kind_of_source_gives_one_ref(store, tmp_path, size, chunks):
    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 100_000))

    (file := tmp_path / "file").write_bytes(data := noise(size))
    ref = send_blob(file, store)
    assert ref == send_blob(data) == send_blob(Trickle(data))
    assert (len(ref.chunks), read(store, ref)) == (chunks, data)


def test_content_is_listed_once_and_removal_frees_only_its_own(store, tmp_path):
    assert (store.contents(), store.path.exists()) == ([], False)
    (tree := tmp_path / "tree").mkdir()
    (tree / "shared").write_bytes(LARGE)
    (tree / "own").write_bytes(b"own")
    blob, directory = send_blob(LARGE, store), send_dir(tree, store)
    send_dir(tree, store)
    assert [each[:4] for each in store.contents()] == [
        (blob, "blob", "-", len(LARGE)),
        (directory, "dir", str(tree), len(LARGE) + 3),
    ]
    assert store.path.stat().st_mode & 0o077 == 0
    assert store.remove(directory.id.hex()) == directory.size + 3
    assert read(store, blob) == LARGE
    with pytest.raises(ChunkMissing):
        store.read([digest(b"own")])
    assert store.remove(str(blob)) == len(LARGE)
    assert store.contents() == chunk_files(store) == []
    with pytest.raises(NetMeshError, match="does not list"):
        store.remove(blob)


@pytest.mark.parametrize("is_written", [True, False])
def test_a_removal_spares_what_a_staging_is_using(store, monkeypatch, is_written):
    if is_written:
        monkeypatch.setattr("netmesh.store.content._BATCH", 0)
    ref = send_blob(LARGE, store)
    with store.staging() as staging, ContentStore(store.path) as other:
        staging.put(ref.id, LARGE)
        assert other.remove(ref) == (0 if is_written else ref.size)
        staging.finish(ref, "blob", "again", ref.size)
    assert read(store, ref) == LARGE


def test_removing_small_files_gives_their_space_back(store, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    for number in range(20):
        (tree / str(number)).write_bytes(noise(100_000, number))
    store.remove(send_dir(tree, store))
    store.close()
    assert sum(file.stat().st_size for file in store.path.iterdir()) < 200_000


def test_stagings_may_start_one_store_at_once(store):
    def stage(number):
        with ContentStore(store.path) as own:
            return send_blob(noise(150_000, number % 3), own)

    with ThreadPoolExecutor(6) as pool:
        refs = set(pool.map(stage, range(6)))
    assert {each.ref for each in store.contents()} == refs
    assert all(digest(read(store, ref)) == ref.id for ref in refs)


def test_what_a_killed_staging_left_is_cleared(store):
    script = f"""if True:
        import os
        from netmesh.store.content import ContentStore
        with ContentStore({str(store.path)!r}).staging() as staging:
            for number in range(14):
                if number == 7:
                    os.replace = lambda *_: os._exit(0)
                staging.put(bytes([number // 7] * 32), bytes({CHUNK_SIZE}))"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert (store.contents(), len(chunk_files(store))) == ([], 1)
    assert len(list(store.path.glob("incoming/*"))) == 1
    send_blob(b"next", store)
    assert chunk_files(store) == list(store.path.glob("incoming/*")) == []


@pytest.mark.parametrize("change", ["append", "overwrite", "delete", "add"])
def test_a_source_that_changes_stages_nothing(store, tmp_path, monkeypatch, change):
    (tree := tmp_path / "tree").mkdir()
    for name in "ab":
        (tree / name).write_bytes(LARGE)
    put, clock = Staging.put, tmp_path / "clock"

    def meddle(*arguments):
        put(*arguments)
        for file in tree.iterdir():
            if change == "delete":
                file.unlink()
            elif change != "add":
                with file.open("ab" if change == "append" else "r+b") as opened:
                    opened.write(b"!")
        if change == "add":
            (tree / "c").touch()

    while not clock.exists() or clock.stat().st_ctime_ns <= (tree / "b").stat().st_ctime_ns:
        clock.touch()  # File times move in ticks.
    monkeypatch.setattr(Staging, "put", meddle)
    monkeypatch.setattr("netmesh.store.content._BATCH", 0)
    with pytest.raises(SourceChanged, match="changed while it was read"):
        send_dir(tree, store)
    assert store.contents() == chunk_files(store) == []


def test_staging_stops_short_of_a_full_disk(store, monkeypatch):
    nearly_full = os.statvfs_result((4096, 4096, 1000, 10, 10, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "fstatvfs", lambda _: nearly_full)
    with pytest.raises(OSError, match="the disk is full"):
        send_blob(LARGE, store)
    assert store.contents() == chunk_files(store) == []


def test_a_pipe_in_a_tree_is_left_out_with_a_warning(tmp_path, caplog):
    before = send_dir(tree := varied_tree(tmp_path / "tree"))
    os.mkfifo(tree / "pipe")
    assert send_dir(tree) == before
    assert "leaving out" in caplog.text


def test_wrong_sources_and_stores_are_refused(store, tmp_path):
    with pytest.raises(UsageError, match="lies inside"):
        send_dir(tmp_path, store)
    with (tmp_path / "huge").open("wb") as huge:
        huge.truncate(2**40 + 1)
    with pytest.raises(UsageError, match="1 TiB"):
        send_blob(tmp_path / "huge")
    (tmp_path / "huge").unlink()
    (tmp_path / "dataforts").mkdir()
    with pytest.raises(UsageError, match="Rust net-mesh"):
        ContentStore(tmp_path)
    send_blob(b"x", store)
    with contextlib.closing(sqlite3.connect(store.path / "index.sqlite3")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(NetMeshError, match="version 99"):
        ContentStore(store.path)


def test_one_read_is_bounded(store):
    ref = send_blob(noise(CHUNK_SIZE + 1), store)
    for hashes in ([chunk.hash for chunk in ref.chunks], [ref.chunks[0].hash] * 2):
        with pytest.raises(UsageError, match="at most 4 MiB"):
            store.read(hashes)


def test_a_store_in_a_directory_that_is_in_use_touches_nothing_there(store):
    (incoming := store.path / "incoming").mkdir(parents=True)
    theirs = {incoming / name: name for name in ("1", "2", "report.pdf")}
    for path, text in theirs.items():
        path.write_text(text)
    store.remove(send_blob(LARGE, store))
    assert {path: path.read_text() for path in incoming.iterdir()} == theirs


def test_buffers_and_tar_members_are_sources_and_text_is_not(tmp_path):
    (file := tmp_path / "file").write_bytes(LARGE)
    with tarfile.open(tmp_path / "tar", "w") as tar:
        tar.add(file, "file")
    with tarfile.open(tmp_path / "tar") as tar:
        for source in (bytearray(LARGE), memoryview(LARGE), tar.extractfile("file")):
            assert send_blob(source) == send_blob(LARGE)
    with file.open() as text, pytest.raises(UsageError, match="'rb'"):
        send_blob(text)


def test_a_pause_in_a_non_blocking_pipe_is_not_its_end():
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with os.fdopen(writing, "wb") as writer:

        class Late(io.FileIO):
            def read(self, size):
                if (part := super().read(size)) is None:
                    writer.write(b"late")
                    writer.close()
                return part

        with Late(reading) as pipe:
            assert send_blob(pipe) == send_blob(b"late")
