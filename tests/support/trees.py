"""Directory trees to send, and a description by which two compare."""

import os
import random
import stat
from hashlib import sha256
from pathlib import Path

from netmesh.contracts.content_ref import CHUNK_SIZE

NAMES = ("with space", "-dash", "new\nline", "back\\slash", "é☃", "esc\x1b[2J", "n" * 255, "a.b")


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def varied_tree(root):
    """Every kind of entry, under awkward names."""
    (root / "a" / "deep" / "empty").mkdir(parents=True)
    for number, name in enumerate(NAMES):
        (root / name).write_bytes(noise(number * 100, number))
    (root / "a" / "large").write_bytes(noise(CHUNK_SIZE + 1))
    for mode in (0o755, 0o600, 0o444, 0o777):
        (file := root / "a" / "deep" / f"{mode:o}").write_text("the same")
        file.chmod(mode)
    for name, target in {"near": "a/large", "far": "/absent", "up": "../..", "dir": "a"}.items():
        (root / name).symlink_to(target)
    (root / "a" / "deep" / "empty").chmod(0o1750)
    return root


def describe(root):
    described = {}
    for parent, directories, files in os.walk(root):
        for path in (Path(parent, name) for name in (*directories, *files)):
            mode = path.lstat().st_mode
            body = None
            if stat.S_ISLNK(mode):
                body = str(path.readlink())
            elif stat.S_ISREG(mode):
                body = sha256(path.read_bytes()).hexdigest()
            described[str(path.relative_to(root))] = [mode, body]
    return described
