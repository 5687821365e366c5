"""What the ledger keeps, and whose calls it takes for interrupted."""

import time
from contextlib import closing

import pytest

from netmesh.base.errors import CredentialError
from netmesh.genesis.mesh import ledger as module
from netmesh.genesis.mesh.home import Home
from netmesh.genesis.mesh.ledger import Ledger
from netmesh.store.authority_dir import AuthorityDir


@pytest.fixture
def home(tmp_path):
    return Home(AuthorityDir(tmp_path))


def test_only_old_rows_that_the_authority_has_are_forgotten(home, monkeypatch):
    monkeypatch.setattr(module, "KEPT", 1)
    ends = {"unsent": 0, "old": 0, "replayable": time.time() + 60, "newest": 0}
    with closing(Ledger(home)) as ledger:
        for name, until in ends.items():
            ledger.spend(name, until, name, "", "")
            ledger.finish(name, "")
        ledger.settle({row.number: None for row in ledger.queued(9)[1:]})
        assert [row.decision for row in ledger.rows()] == ["unsent", "replayable", "newest"]
        with pytest.raises(CredentialError, match="spent"):
            ledger.spend("replayable", 0, "", "", "")


def test_a_call_counts_as_interrupted_only_once_its_process_is_gone(home):
    with closing(Ledger(home)) as other:
        with closing(Ledger(home)) as runner:
            runner.spend("first", 0, "", "", "interrupted")
            other.spend("second", 0, "", "", "also running")
            other.recover()
            assert other.queued(9) == []
        other.recover()
        assert [row.evidence for row in other.queued(9)] == ["interrupted"]
