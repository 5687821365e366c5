import errno
import os

import pytest

from netmesh.contracts.content_ref import CHUNK_SIZE, Chunk, Ref, digest
from netmesh.store import disk
from netmesh.store.assembly import Assembly
from tests.support.trees import noise


@pytest.mark.parametrize("direct", ["works", "is refused", "stops short"])
def test_a_large_file_is_whole_whatever_becomes_of_direct_writes(tmp_path, monkeypatch, direct):
    def pwrite(descriptor, data, offset, real=os.pwrite):
        if isinstance(data, bytes) or direct == "works":
            return real(descriptor, data, offset)
        if direct == "is refused":
            raise OSError(errno.EINVAL, "Invalid argument")
        return real(descriptor, memoryview(data)[:4096], offset)

    monkeypatch.setattr(os, "pwrite", pwrite)
    parts = [noise(CHUNK_SIZE, 1), noise(CHUNK_SIZE, 2), noise(1001, 3)]
    pieces = [(Chunk(digest(part), len(part)), part) for part in parts]
    with disk.opened_directory(tmp_path) as root:
        ref = Ref(tuple(chunk for chunk, _ in pieces))
        Assembly.of_file(root, b"out", ref).write(reversed(pieces))
    assert (tmp_path / "out").read_bytes() == b"".join(parts)
