import base64
import os

import pytest

from netmesh.base import secret_files
from netmesh.base.errors import UsageError
from netmesh.base.secret_files import MAX_SECRET_FILE, read_secret, write_output
from tests.support.cli import PSK


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "secret"
    path.write_bytes(b"content")
    path.chmod(0o600)
    return path


@pytest.mark.parametrize("mode", [0o640, 0o604, 0o620, 0o602])
def test_access_for_others_is_refused_unless_waived(path, mode):
    path.chmod(mode)
    link = path.with_name("link")
    link.symlink_to(path)
    for name in (path, link):
        with pytest.raises(UsageError, match=f"{mode:04o}.*chmod 600"):
            read_secret(name)
    assert read_secret(path, insecure_permissions=True) == b"content"


def test_another_users_file_is_refused(path, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: path.stat().st_uid + 1)
    with pytest.raises(UsageError, match="belongs to user"):
        read_secret(path)


def test_the_size_is_bounded(path):
    os.truncate(path, MAX_SECRET_FILE + 1)
    with pytest.raises(OSError, match="larger than"):
        read_secret(path)


KEYS = {
    "identity": f'seed_hex = "{PSK}"\n'.encode(),
    "truncated identity": b'operator_id_hex = "0x12"\nse',
    "config": f"[default]\r\n  'PSK_HEX'='{PSK}'\r\n".encode(),
    "json": f'{{"seed": "{PSK}"}}'.encode(),
    "psk": f"\ufeff0X{PSK.upper()}\r\n".encode(),
    "psk in utf-16": PSK.encode("utf-16"),
    "raw psk": bytes(range(32)),
    "base64": base64.b64encode(bytes(range(32))) + b"\n",
    "pem": b"-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n",
}


@pytest.mark.parametrize("kind", KEYS)
def test_output_never_replaces_a_key(path, kind):
    path.write_bytes(KEYS[kind])
    with pytest.raises(UsageError, match="key material"):
        write_output(path, b"output")
    assert path.read_bytes() == KEYS[kind]


@pytest.mark.parametrize(
    "old", ["", "notes", f'{{"entity_id":"{PSK}"}}', f'{{"public_key_hex": "{PSK}"}}', "seed: int"]
)
def test_output_replaces_anything_else(path, old):
    path.write_text(old)
    write_output(path, b"output")
    assert path.read_bytes() == b"output"


def test_a_writable_file_among_the_mounted_secrets_gets_no_waiver(path, monkeypatch):
    monkeypatch.setattr(secret_files, "MOUNTED_SECRETS", path.parent.resolve())
    assert read_secret(path) == b"content"
    path.chmod(0o644)
    with pytest.raises(UsageError, match="mount it read-only"):
        read_secret(path)
