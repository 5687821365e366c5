"""The judge and the permit's parser, with no network and time as an argument."""

import contextlib
import json
from datetime import timedelta
from math import inf

import pytest
from genesis_mesh.crypto import sign_model
from genesis_mesh.models import JoinCertificate
from genesis_mesh.models.key_succession import NAKey, NAKeyHistory
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack
from nacl.signing import SigningKey

from netmesh.authority.rules import Reason
from netmesh.base.errors import CredentialError
from netmesh.genesis.key_files import encode
from netmesh.genesis.mesh import permit
from netmesh.genesis.mesh.judge import Judge, Lists
from netmesh.genesis.mesh.records import moment

NOW, DAY = 1_800_000_000, 86400
NODE = b"n" * 32
OLD, NEW = SigningKey(b"o" * 32), SigningKey(b"w" * 32)
# The old key is succeeded a day from now.
HISTORY = NAKeyHistory(
    "net",
    None,
    (
        NAKey(1, encode(bytes(OLD.verify_key)), "a", None, moment(NOW + DAY), None, False),
        NAKey(2, encode(bytes(NEW.verify_key)), "b", moment(NOW + DAY), None, None, False),
    ),
)


def certificate(key=OLD, cert_id="c1", issued=NOW, life=3600, network="net"):
    made = JoinCertificate(
        cert_id=cert_id,
        node_public_key=encode(NODE),
        network_name=network,
        roles=["role:client"],
        issued_at=moment(issued),
        expires_at=moment(issued) + timedelta(seconds=life),
        issued_by="a",
    )
    made.signatures.append(sign_model(made, key, "a"))
    return made.model_dump_json().encode()


def judge(revoked=None, fresh_until=inf):
    made = Judge()
    made.learn(Lists(HISTORY, revoked or {}, None, fresh_until), NOW)
    return made


def edited(**changes):
    return json.dumps(json.loads(certificate()) | changes).encode()


@pytest.mark.parametrize(
    ("shown", "at", "reason"),
    [
        (certificate(), NOW, None),
        (certificate(), NOW - 300, None),
        (certificate(), NOW - 301, Reason.NOT_YET_VALID),
        (certificate(), NOW + 3600, Reason.EXPIRED),
        (certificate(network="other"), NOW, Reason.SIGNER),
        (edited(roles=["role:client", "role:operator"]), NOW, Reason.SIGNATURE),
        (edited(only_on_mondays=True), NOW, Reason.SIGNATURE),
        (edited(issued_at="2027-01-15T08:00:00"), NOW, Reason.SIGNATURE),
        (certificate().replace(b"{", b'{"roles":[],', 1), NOW, Reason.SIGNATURE),
        (certificate(NEW), NOW, Reason.SIGNATURE),
        (certificate(NEW, issued=NOW + DAY), NOW + DAY, None),
        (certificate(OLD, issued=NOW + DAY + 600), NOW + DAY + 600, Reason.SIGNATURE),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_certificate_is_judged_whole(shown, at, reason):
    assert judge().objection(shown, NODE, "role:client", at) == reason


def test_each_time_at_which_an_answer_changes_is_foretold():
    shown, judging = certificate(life=7 * DAY), judge()
    end = judging.next_change(shown, NOW)
    assert end == NOW + 2 * DAY + 300  # A succeeded key vouches for one more day.
    assert [judging.objection(shown, NODE, "", t) for t in (end - 1, end)] == [None, Reason.EXPIRED]
    assert judge(fresh_until=NOW + 5).next_change(shown, NOW) == NOW + 5


@pytest.mark.parametrize(
    ("why", "reason"), [("key_compromise", Reason.REVOKED), ("superseded", None)]
)
def test_a_plain_nodes_stolen_key_does_not_return_with_a_renewed_certificate(why, reason):
    judging = judge()
    assert judging.objection(certificate(), NODE, "", NOW) is None
    assert judging.learn(Lists(HISTORY, {"c1": why}, None, inf), NOW)
    assert judging.objection(certificate(cert_id="c2"), NODE, "", NOW) == reason


def spoilt(data):
    cuts = st.tuples(st.integers(0, len(data) - 1), st.binary(max_size=3))
    return st.binary(max_size=40) | cuts.map(lambda c: data[: c[0]] + c[1] + data[c[0] + 1 :])


@settings(max_examples=150, derandomize=True, deadline=None)
@given(spoilt(certificate()), spoilt(msgpack.encode([b"{}", b"{}", "now", b"{}"])))
def test_no_damage_gives_a_role_or_crashes_a_parser(shown, sent):
    assert judge().objection(shown, NODE, "role:operator", NOW) is not None
    with contextlib.suppress(CredentialError):
        permit.check(permit.decode_permit(sent), permit.Call("a/b", {}, {}), NODE, HISTORY, NOW)
        raise AssertionError("an unsigned permit was taken")


def test_a_poll_changes_an_answer_if_it_ends_staleness_or_brings_it_nearer():
    judging = Judge()

    def has_changed(fresh_until, now=NOW):
        return judging.learn(Lists(HISTORY, {}, None, fresh_until), now)

    assert has_changed(NOW + 300)
    assert not has_changed(NOW + 310)
    assert has_changed(NOW + 20)
    assert has_changed(NOW + 40, now=NOW + 20)
