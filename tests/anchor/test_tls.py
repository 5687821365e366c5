import os

import pytest
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption

from netmesh.anchor.tls_source import TlsFiles
from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.cli.tls_options import TlsOptions
from tests.anchor.certificates import self_signed, tls_server


@pytest.fixture
def source(tmp_path):
    pair = TlsFiles(tmp_path / "chain.pem", tmp_path / "key.pem")
    for path, data in zip(pair, self_signed(1), strict=True):
        files.write(path, data)
    return pair


@pytest.mark.parametrize("name", ["", "anchor.test"])
async def test_new_files_are_served_once_both_have_changed(source, name, caplog):
    certificate, key = self_signed(2)
    async with tls_server(source) as presented:
        assert (await presented(name)).serial_number == 1
        files.write(source.certificate, certificate)
        assert (await presented(name)).serial_number == 1
        assert "keeping the previous certificate" in caplog.text
        files.write(source.key, key, mode=files.PUBLIC)
        os.utime(source.key, (1, 1))
        os.utime(source.certificate, (1, 1))
        assert (await presented(name)).serial_number == 1
        source.key.chmod(files.PRIVATE)
        assert (await presented(name)).serial_number == 2
        source.key.unlink()
        assert (await presented(name)).serial_number == 2


async def test_files_saved_on_windows_load(source):
    for path in source:
        files.write(path, b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    async with tls_server(source) as presented:
        assert (await presented()).serial_number == 1


@pytest.mark.parametrize(
    ("key", "mode", "said"),
    [
        (b"", 0o600, "not a PEM certificate and its key"),
        (self_signed()[1], 0o600, "KEY_VALUES_MISMATCH"),
        (self_signed(encryption=BestAvailableEncryption(b"x"))[1], 0o600, "is encrypted"),
        (self_signed()[1], 0o644, "chmod 600"),
    ],
    ids=["empty", "another", "encrypted", "exposed"],
)
async def test_a_bad_key_stops_the_start(source, key, mode, said):
    source.key.write_bytes(key)
    source.key.chmod(mode)
    with pytest.raises(UsageError, match=said):
        async with tls_server(source):
            pass


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"tls_cert": "c"}, "go together"),
        ({"acme_email": "a@b.test"}, "need --acme-directory"),
        ({"acme_directory": "https://ca.test", "tls_key": "k"}, "not both"),
        ({"acme_directory": "https://ca.test"}, "needs --state-dir or --acme-cache"),
        ({"acme_directory": "http://ca.test", "acme_cache": "c"}, "must be https"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, said):
    with pytest.raises(UsageError, match=said):
        TlsOptions(**flags).choose("https://anchor.test", None)
