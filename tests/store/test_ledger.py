import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from netmesh.authority.issuer import Issuer
from netmesh.authority.membership import Root
from netmesh.base.errors import NetMeshError, NotAMember, SdkError, UsageError
from netmesh.crypto.identity import Identity
from netmesh.store.ledger import _MIGRATIONS, Ledger

ISSUER = Issuer(Identity(b"i" * 32), Root(b"p" * 32), Identity(b"o" * 32), "lab")
KEY = ISSUER.key.entity_id
A, B, C = (bytes([number]) * 32 for number in (1, 2, 3))
NOW, DAY = 1000, 86_400


@pytest.fixture
def ledger(tmp_path):
    with closing(Ledger(tmp_path, KEY)) as opened:
        yield opened


def offer(ledger, uses=1, needs_approval=False, subject=None):
    token = ISSUER.invite(
        now=NOW, life=60, uses=uses, needs_approval=needs_approval, subject=subject
    )
    ledger.add_offer(token.invitation)
    return token.invitation.offer


def redeem(ledger, offer, entity, name="host", exact=False, now=NOW):
    return ledger.redeem(offer, entity, name, exact=exact, now=now, not_after=now + DAY)


def test_an_offer_admits_its_number_of_devices_and_each_may_ask_again(ledger):
    two = offer(ledger, uses=2)
    first = redeem(ledger, two, A)
    assert (redeem(ledger, two, A), ledger.offer(two).state(NOW)) == (first, "offered")
    assert redeem(ledger, two, B).name == "host-02020202"
    with pytest.raises(NetMeshError, match="all of its 2 devices"):
        redeem(ledger, two, C)
    assert redeem(ledger, two, A, now=NOW + DAY).entity == A
    assert (len(ledger.members()), ledger.offer(two).state(NOW + DAY)) == (2, "issued")


def test_a_refusal_spends_nothing(ledger):
    redeem(ledger, offer(ledger), A)
    only_b = offer(ledger, subject=B)
    for entity, options, cause in (
        (C, {}, "another device"),
        (B, {"exact": True}, "is taken"),
        (B, {"name": "operator", "exact": True}, "is taken"),
        (B, {"now": NOW + 60}, "expired"),
    ):
        with pytest.raises(NetMeshError, match=cause):
            redeem(ledger, only_b, entity, **options)
    assert ledger.offer(only_b).claims == []
    assert [ledger.offer(only_b).state(NOW + late) for late in (59, 60)] == ["offered", "expired"]
    assert redeem(ledger, only_b, B).entity == B


@pytest.mark.parametrize(("approve", "state"), [(True, "ready"), (False, "denied")])
def test_a_decision_is_about_the_device_that_waits(ledger, approve, state):
    asked = offer(ledger, needs_approval=True)
    with pytest.raises(NetMeshError, match="no device is waiting"):
        ledger.decide(asked, A, approve=approve)
    assert redeem(ledger, asked, A) is redeem(ledger, asked, A) is None
    with pytest.raises(NetMeshError, match="not the device"):
        ledger.decide(asked, B, approve=approve)
    with pytest.raises(NetMeshError, match="no record"):
        ledger.renew(A, NOW + DAY)
    ledger.decide(asked, A, approve=approve)
    assert (ledger.offer(asked).state(NOW), ledger.members()) == (state, [])


def test_removal_is_final_revokes_the_offer_and_frees_the_name(ledger):
    many = offer(ledger, uses=9)
    redeem(ledger, many, A)
    assert ledger.remove(A, NOW) == [many]
    for attempt in (lambda: ledger.renew(A, NOW), lambda: redeem(ledger, offer(ledger), A)):
        with pytest.raises(NotAMember):
            attempt()
    with pytest.raises(NetMeshError, match="revoked"):
        redeem(ledger, many, B)
    assert redeem(ledger, offer(ledger), B, exact=True).name == "host"


def test_the_serial_rises_with_each_removal_and_the_list_outlasts_the_certificates(ledger):
    for entity in (A, B):
        redeem(ledger, offer(ledger), entity)
    ledger.renew(B, NOW + 5 * DAY)
    ledger.remove(A, NOW)
    ledger.remove(A, NOW + 9)
    assert ledger.removals(NOW) == (NOW, {A})
    ledger.remove(B, NOW - 500)
    assert ledger.removals(NOW + 7 * DAY) == (NOW + 1, {A, B})
    assert ledger.removals(NOW + 9 * DAY) == (NOW + 1, {B})


def test_of_many_connections_that_race_one_wins(ledger, tmp_path):
    single = offer(ledger)

    def claim(number):
        with closing(Ledger(tmp_path, KEY)) as own:
            return redeem(own, single, bytes([number]) * 32)

    with ThreadPoolExecutor(8) as pool:
        claims = [pool.submit(claim, number) for number in range(8)]
    assert [each.result() for each in claims if not each.exception()] == ledger.members()
    assert sum("claimed by another" in str(each.exception()) for each in claims) == 7


def test_a_foreign_newer_or_damaged_ledger_is_refused_and_left_alone(ledger, tmp_path):
    def refuses(issuer, error, cause):
        before = ledger.path.read_bytes()
        with pytest.raises(error, match=cause):
            Ledger(tmp_path, issuer)
        assert ledger.path.read_bytes() == before

    refuses(A, UsageError, "another issuer")
    with closing(sqlite3.connect(ledger.path)) as db:
        db.execute("PRAGMA user_version = 99")
    refuses(KEY, SdkError, "upgrade")
    ledger.path.write_bytes(b"not a database" * 100)
    refuses(KEY, SdkError, "cannot be used")


def test_a_ledger_of_the_first_format_keeps_its_invitations(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("netmesh.store.ledger._MIGRATIONS", _MIGRATIONS[:1])
        Ledger(tmp_path, KEY).close()
    with closing(sqlite3.connect(Ledger.file_in(tmp_path))) as db, db:
        db.execute("INSERT INTO offers VALUES (x'01', ?, ?, 1, 1, NULL, 0)", (NOW, NOW + 60))
        db.execute("INSERT INTO claims VALUES (x'01', ?, 'old', 'ready', NULL)", (bytes(32),))
    with closing(Ledger(tmp_path, KEY)) as ledger:
        assert ledger.offer(b"\x01").relations.names == ["mesh"]
        assert redeem(ledger, b"\x01", bytes(32)).name == "old"
