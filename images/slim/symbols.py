"""Strips shared objects, which neither base has a tool for."""

import struct
from pathlib import Path

ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
WORTHWHILE = 100_000


def strip(path: Path) -> None:
    """Cut off what follows the last segment: debug data, static symbols and the section table.

    The dynamic loader reads segments alone, so the code that runs is the same.
    """
    data = bytearray(path.read_bytes())
    if not data.startswith(ELF_64_LITTLE_ENDIAN):
        return
    (table,) = struct.unpack_from("<Q", data, 32)  # e_phoff
    entry, count = struct.unpack_from("<HH", data, 54)  # e_phentsize, e_phnum
    end = table + entry * count
    for header in range(table, end, entry):
        offset, size = struct.unpack_from("<8xQ16xQ", data, header)  # p_offset, p_filesz
        end = max(end, offset + size)
    if len(data) - end >= WORTHWHILE:
        struct.pack_into("<Q", data, 40, 0)  # e_shoff
        struct.pack_into("<HH", data, 60, 0, 0)  # e_shnum, e_shstrndx
        path.write_bytes(data[:end])
