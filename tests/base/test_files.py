import errno
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from netmesh.base import files


def test_a_private_file_and_its_new_directory_are_the_owners_only(tmp_path):
    path = tmp_path / "keys" / "key"
    files.write(path, b"secret")
    assert path.read_bytes() == b"secret"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    assert list(path.parent.iterdir()) == [path]


def test_one_of_many_creators_wins(tmp_path):
    path = tmp_path / "key"

    def create(number):
        try:
            files.write(path, b"%d" % number, replace=False)
        except FileExistsError:
            return None
        return b"%d" % number

    with ThreadPoolExecutor(8) as pool:
        winners = [each for each in pool.map(create, range(16)) if each]
    assert winners == [path.read_bytes()]
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_that_runs_out_of_room_keeps_the_old_content(tmp_path):
    path = tmp_path / "store"
    path.write_bytes(b"old")
    script = (
        "import pathlib, resource, sys; from netmesh.base import files;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100));"
        "files.write(pathlib.Path(sys.argv[1]), bytes(1000))"
    )
    done = subprocess.run([sys.executable, "-Bc", script, path], capture_output=True, text=True)
    assert f"File too large: '{path}'" in done.stderr
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_stays_a_link(tmp_path):
    link = tmp_path / "link"
    link.symlink_to("real")
    with pytest.raises(FileExistsError):
        files.write(link, b"new", replace=False)
    files.write(link, b"new")
    assert link.is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir])
def test_only_regular_files_are_read_or_replaced(tmp_path, make):
    path = tmp_path / "odd"
    make(path)
    with pytest.raises(OSError, match="not a regular file"):
        files.open_regular(path)
    with pytest.raises(OSError, match="not a regular file"):
        files.write(path, b"")


def test_a_lock_excludes_every_name_of_the_file_and_gives_up(tmp_path):
    path, link = tmp_path / "store", tmp_path / "link"
    link.symlink_to(path)
    with files.lock(path), pytest.raises(OSError, match="held this lock") as caught:  # noqa: SIM117
        with files.lock(link, timeout=0.02):
            pass
    assert caught.value.errno == errno.EBUSY
    with files.lock(link, timeout=0):
        pass
