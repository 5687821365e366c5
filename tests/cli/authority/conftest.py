import pytest

from tests.support.ceremony import FILES, write_keys
from tests.support.in_process import Commands


@pytest.fixture
def do(cli, monkeypatch, capsys):
    write_keys(cli)
    return Commands(cli, monkeypatch, capsys)


@pytest.fixture
def issued(do):
    """One file of each kind, and what its command printed."""
    return {name: do.json(line, "--out", name) for name, line in FILES.items()}
