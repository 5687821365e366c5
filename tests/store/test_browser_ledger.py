import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from netmesh.authority.browser import BrowserCredential, BrowserRights, CredentialRefused
from netmesh.store.browser_ledger import BrowserLedger
from netmesh.store.database import NewerFormat
from tests.authority.test_browser import CARD, ISSUER

FIRST, SECOND = b"1" * 32, b"2" * 32


def terms(now=0):
    return BrowserCredential.mint(
        ISSUER, CARD, BrowserRights(), now, time_to_redeem=10, life=100
    ).terms


def outcome(ledger, *arguments):
    try:
        ledger.redeem(*arguments)
    except CredentialRefused as refused:
        return refused.refusal
    return "ok"


@pytest.fixture
def ledger(tmp_path):
    with closing(BrowserLedger(tmp_path / "ledger.db", capacity=2)) as opened:
        yield opened


def test_it_stays_with_its_first_browser_across_a_restart_until_it_expires(ledger, tmp_path):
    used = terms()
    assert not ledger.check(used, SECOND, 0)
    ledger.redeem(used, FIRST, 9)
    with closing(BrowserLedger(tmp_path / "ledger.db")) as reopened:
        assert outcome(reopened, used, SECOND, 9) == "spent"
        assert outcome(reopened, used, FIRST, 99) == "ok"
        assert outcome(reopened, used, FIRST, 100) == "expired"
    assert outcome(ledger, terms(), FIRST, 10) == "expired"


def test_of_many_browsers_at_once_one_gets_it(ledger):
    used = terms()
    with ThreadPoolExecutor(8) as pool:
        outcomes = pool.map(lambda n: outcome(ledger, used, bytes([n]) * 32, 0), range(8))
    assert sorted(outcomes) == ["ok"] + ["spent"] * 7


def test_a_full_ledger_forgets_nothing_and_still_revokes(ledger):
    used, other, unused = terms(), terms(), terms()
    assert [outcome(ledger, each, FIRST, 0) for each in (used, other, unused, used)] == [
        *("ok", "ok", "ledger_full", "ok")
    ]
    assert (ledger.revoke(used.id, 1), ledger.revoke(unused.id, 1)) == (FIRST, None)
    assert [outcome(ledger, each, FIRST, 2) for each in (used, unused)] == ["revoked"] * 2
    assert outcome(ledger, terms(9000), FIRST, 9000) == "ok"


def test_a_newer_ledger_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "ledger.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(NewerFormat):
        BrowserLedger(tmp_path / "ledger.db")
