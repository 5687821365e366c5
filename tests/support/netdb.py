"""Snapshots made from records, and a store's whole state."""

from netmesh.store.netdb.snapshot_format import encode_memory, encode_task, framing


def snapshot_of(tasks=(), memories=()):
    """The records keep the order that they are given in."""
    data = b""
    for records in ([*map(encode_task, tasks)], [*map(encode_memory, memories)]):
        body = b"".join(records)
        head, tail = framing(len(records), len(records), len(body))
        data += head + body + tail
    return data


def contents(db):
    return list(db.tasks.list()), list(db.memories.list())


def files_under(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}
