"""One holder and one receiver, on real sockets."""

import asyncio
import errno
import os
import resource
import shutil
from pathlib import Path

import pytest

from netmesh import NetMeshError, UsageError
from netmesh.contracts import manifest
from netmesh.contracts.content_ref import CHUNK_SIZE, Chunk, Ref
from netmesh.contracts.manifest import BadManifest, Directory, File, Symlink
from netmesh.node.transfer import recv_blob, recv_dir
from netmesh.services.transfer.search import NotHeld
from netmesh.store.content import ContentStore
from netmesh.store.content_sources import send_blob, send_dir
from netmesh.store.destination import Destination
from tests.support.trees import describe, noise, varied_tree

THREE_CHUNKS = noise(2 * CHUNK_SIZE + 5)


class Stop(Exception):
    pass


def stop_after(size):
    def progress(done, total):
        if done >= min(size, total):
            raise Stop

    return progress


def names(receive):
    return sorted(path.name for path in receive.out.parent.iterdir())


@pytest.mark.parametrize("data", [b"", b"small", bytes(2 * CHUNK_SIZE), THREE_CHUNKS], ids=len)
async def test_a_file_arrives_and_no_chunk_comes_twice(store, receive, holder, data):
    ref, seen = send_blob(data, store), []
    received = await receive(recv_blob, str(ref), progress=lambda *each: seen.append(each))
    assert (receive.out.read_bytes(), names(receive)) == (data, ["out"])
    assert (received.size, received.holders) == (len(data), [holder.identity.node_id])
    assert received.fetched == sum(chunk.size for chunk in set(ref.chunks))
    assert seen == sorted(set(seen))
    assert seen[-1] == (len(data), len(data))
    assert holder.serving.transfers() == []


async def test_a_bare_hash_names_one_chunk(store, receive):
    await receive(recv_blob, send_blob(b"small", store).id.hex())
    assert receive.out.read_bytes() == b"small"


async def test_a_tree_survives_but_for_setuid_and_setgid(store, receive, tmp_path):
    tree = varied_tree(tmp_path / "tree")
    (tree / os.fsdecode(b"not utf-8 \xff")).write_text("x")
    (tree / "a" / "deep").chmod(0o555)
    expected = describe(tree)
    (tree / "a" / "deep" / "755").chmod(0o6755)
    (tree / "a").chmod((tree / "a").stat().st_mode | 0o2000)
    received = await receive(recv_dir, send_dir(tree, store))
    assert describe(receive.out) == expected
    assert (received.files, received.dirs, received.symlinks) == (14, 3, 4)


async def test_small_files_are_batched_and_hold_no_descriptors(store, receive, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    for number in range(1500):
        (tree / str(number)).write_text(str(number))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        await receive(recv_dir, send_dir(tree, store))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert describe(receive.out) == describe(tree)
    assert len(store.reads) == 3


async def test_what_exists_is_replaced_only_by_force(store, receive, tmp_path):
    (tree := tmp_path / "tree").mkdir()
    (tree / "new").write_text("new")
    blob, directory, out = send_blob(b"new", store), send_dir(tree, store), receive.out
    (outside := tmp_path / "outside").write_text("old")
    out.symlink_to(outside)
    for function, ref in ((recv_blob, blob), (recv_blob, blob), (recv_dir, directory)):
        with pytest.raises(UsageError, match="--force"):
            await receive(function, ref)
        await receive(function, ref, force=True)
    (out / "old").write_text("old")
    out.chmod(0o700)
    with pytest.raises(UsageError, match="--force"):
        await receive(recv_dir, directory)
    with pytest.raises(UsageError, match="is a directory"):
        await receive(recv_blob, blob, force=True)
    assert (out / "old").exists()
    await receive(recv_dir, directory, force=True)
    assert (describe(out), out.stat().st_mode & 0o777) == (describe(tree), 0o700)
    (out / "new").unlink()
    await receive(recv_dir, directory)
    assert (names(receive), outside.read_text()) == (["out"], "old")


async def test_a_read_only_directory_is_replaced_and_stays_so(store, receive, monkeypatch):
    def as_any_user(source, target, rename=Path.rename):
        if source.is_dir() and not source.stat().st_mode & 0o200:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", as_any_user)  # The rule does not bind root.
    (receive.out / "old").mkdir(parents=True)
    receive.out.chmod(0o550)
    await receive(recv_dir, send_blob(manifest.encode([]), store), force=True)
    assert (describe(receive.out), receive.out.stat().st_mode & 0o777) == ({}, 0o550)
    assert names(receive) == ["out"]


def test_a_path_that_cannot_mean_the_content_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for out in (".", tmp_path, f"../{tmp_path.name}/"):
        with pytest.raises(UsageError, match="working directory"):
            Destination(out, is_tree=True, force=True)
    with pytest.raises(UsageError, match="names a directory"):
        Destination("new/", is_tree=False, force=False)


async def test_a_pipe_is_never_replaced(store, receive):
    os.mkfifo(receive.out)
    with pytest.raises(UsageError, match="pipe"):
        await receive(recv_blob, send_blob(b"", store), force=True)


async def test_a_file_that_appears_meanwhile_is_kept(store, receive):
    ref = send_blob(b"new", store)
    with pytest.raises(UsageError, match="--force"):
        await receive(recv_blob, ref, progress=lambda *_: receive.out.write_text("mine"))
    assert receive.out.read_text() == "mine"
    assert (await receive(recv_blob, ref, force=True)).fetched == 0


async def test_a_resumed_file_fetches_only_what_is_missing_or_damaged(store, receive):
    ref = send_blob(THREE_CHUNKS, store)
    with pytest.raises(Stop):
        await receive(recv_blob, ref, concurrency=1, progress=stop_after(2 * CHUNK_SIZE))
    [partial] = receive.out.parent.glob(".out.*.partial/content")
    with partial.open("r+b") as file:
        file.write(b"torn")
    store.reads.clear()
    await receive(recv_blob, ref, concurrency=1)
    assert store.reads == [[ref.chunks[0].hash], [ref.chunks[2].hash]]
    assert (receive.out.read_bytes(), names(receive)) == (THREE_CHUNKS, ["out"])


@pytest.mark.parametrize("stop_at", [1, 2**40])
async def test_a_resumed_tree_fetches_nothing_twice(store, receive, tmp_path, stop_at):
    ref = send_dir(tree := varied_tree(tmp_path / "tree"), store)
    with pytest.raises(Stop):
        await receive(recv_dir, ref, concurrency=1, progress=stop_after(stop_at))
    assert not receive.out.exists()
    await receive(recv_dir, ref)
    served = [hash for read in store.reads for hash in read if store.size_of(hash)]
    assert len(served) == len(set(served))
    assert describe(receive.out) == describe(tree)


async def test_what_another_ref_left_is_not_taken_up(store, receive):
    with pytest.raises(Stop):
        await receive(recv_blob, send_blob(b"same and more", store), progress=stop_after(1))
    with pytest.raises(NotHeld):
        await receive(recv_blob, send_blob(b"mistyped"))
    assert [path.read_bytes() for path in receive.out.parent.glob("*/content")] == [
        b"same and more"
    ]
    await receive(recv_blob, send_blob(b"same", store))
    assert receive.out.read_bytes() == b"same"


async def test_two_receives_cannot_share_a_destination(store, receive):
    ref = send_blob(b"x", store)
    outcomes = await asyncio.gather(
        *(receive(recv_blob, ref) for _ in "ab"), return_exceptions=True
    )
    assert "another process is receiving" in str(outcomes[1])
    assert receive.out.read_bytes() == b"x"


async def test_a_tree_that_a_crash_left_moved_aside_is_put_back(store, receive, tmp_path):
    old = Destination(receive.out, is_tree=True, force=True).partial / "old"
    old.mkdir(parents=True)
    (old / "precious").touch()
    old.with_name("content").mkdir()
    with pytest.raises(UsageError, match="--force"):
        await receive(recv_dir, send_blob(manifest.encode([]), store))
    assert (receive.out / "precious").exists()


async def test_a_corrupt_chunk_is_named_and_staging_again_mends_it(store, receive):
    ref = send_blob(THREE_CHUNKS, store)
    [file] = store.path.glob(f"chunks/*/{ref.chunks[1].hash.hex()}")
    file.write_bytes(bytes(CHUNK_SIZE))
    receive.out.write_text("old")
    with pytest.raises(NotHeld, match=f"{file.name[:16]} is corrupt"):
        await receive(recv_blob, ref, force=True)
    assert receive.out.read_text() == "old"
    await receive(recv_blob, send_blob(THREE_CHUNKS, store), force=True)
    assert receive.out.read_bytes() == THREE_CHUNKS


async def test_a_disk_that_fills_leaves_the_destination(store, receive, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    receive.out.write_text("old")
    monkeypatch.setattr(os, "pwrite", full)
    with pytest.raises(OSError, match=r"the disk is full.*inbox/out'"):
        await receive(recv_blob, send_blob(b"new", store), force=True)
    assert receive.out.read_text() == "old"


async def test_limits_and_free_space_are_checked_before_any_content(store, receive):
    gib = Ref((Chunk(bytes(32), CHUNK_SIZE),) * 256)
    count = shutil.disk_usage(receive.out.parent).free // gib.size + 2
    listed = [File(b"%d" % number, 0o644, gib) for number in range(count)]
    ref = send_blob(manifest.encode(listed), store)
    with pytest.raises(NetMeshError, match="over the limit of 1,000"):
        await receive(recv_dir, ref, max_size=1000)
    with pytest.raises(OSError, match=r"needs [\d,]+ more bytes"):
        await receive(recv_dir, ref, max_size=2**62)
    with pytest.raises(BadManifest, match="at most 256 MiB"):
        await receive(recv_dir, gib)
    assert {hash for read in store.reads for hash in read} == {each.hash for each in ref.chunks}
    assert names(receive) == []


async def test_an_unsafe_manifest_writes_nothing(store, receive, tmp_path):
    payload = send_blob(b"payload", store)
    (outside := tmp_path / "outside").mkdir()
    link = Symlink(b"a", bytes(outside))
    for listed in (
        [File(bytes(outside / "x"), 0o644, payload)],
        [File(b"../../../outside/x", 0o644, payload)],
        [link, File(b"a/x", 0o644, payload)],
        [link, Directory(b"a", 0o755), File(b"a/x", 0o644, payload)],
    ):
        with pytest.raises(BadManifest):
            await receive(recv_dir, send_blob(manifest.encode(listed), store))
    with pytest.raises(BadManifest, match="recv-blob"):
        await receive(recv_dir, payload)
    assert list(outside.iterdir()) == names(receive) == []


async def test_a_store_that_is_deleted_and_staged_anew_is_served(store, receive):
    await receive(recv_blob, send_blob(b"first", store))
    shutil.rmtree(store.path)
    with ContentStore(store.path) as anew:
        await receive(recv_blob, send_blob(b"second", anew), force=True)
        await receive(recv_blob, send_blob(b"third", anew), force=True)
    assert receive.out.read_bytes() == b"third"


async def test_unknown_content_leaves_nothing(receive):
    with pytest.raises(NotHeld, match="does not have"):
        await receive(recv_blob, send_blob(b"never staged"))
    assert names(receive) == []
