"""No signed byte can change, delegation never widens, and facts add up in any order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh import Identity
from netmesh.authority import org, subnet
from netmesh.authority.channel import ChannelCredential, ChannelToken, channel_hash, parse_channel
from netmesh.authority.facts import Facts, decode_fact, fact_id
from netmesh.authority.subnet import SubnetCredential, covers, format_scope, parse_scope
from netmesh.base.errors import CredentialError, UsageError
from tests.support.authority import Org, Subnets

NOW = 1_800_000_000
ORG, NET, ISSUER = Org(lambda: NOW), Subnets(lambda: NOW), Identity.generate()
SOMEONE = bytes(range(32))


def token(key, **fields):
    usual = {"issuer": key.entity_id, "subject": SOMEONE, "rights": 2, "channel": 7, "depth": 0}
    return NET.issue(ChannelToken, key, **usual | fields)


WINDOW = {"scope": 1 << 24, "not_before": NOW, "not_after": NOW + 1}
FACTS = [
    ORG.floor(SOMEONE, 2),
    ORG.floor(SOMEONE, 5),
    ORG.fact(org.Floors, floors=(), issued_at=NOW + 1),
    ORG.fact(org.Floors, floors=(), issued_at=NOW + 2),
    ORG.revocation(ORG.dispatcher(SOMEONE)),
    NET.fact(subnet.Descriptor, scope=0, epoch=2),
    NET.fact(subnet.Descriptor, scope=0, epoch=1, revision=9),
    NET.fact(subnet.GatewayAdvertisement, gateway=SOMEONE, gateway_node=1, **WINDOW),
    NET.fact(subnet.ExportPolicy, channels=((1,), (2,)), **WINDOW),
    NET.fact(subnet.SubnetFloor, scope=0, minimum_generation=4),
    NET.fact(subnet.SubnetFloor, scope=0, minimum_generation=3, revision=2),
    NET.fact(subnet.SubjectFloor, scope=0, subject=SOMEONE, rights=1, minimum_generation=6),
]
CREDENTIALS = [
    ORG.certificate(SOMEONE),
    ORG.dispatcher(SOMEONE, "a"),
    ORG.grant(ORG, "a")[0],
    NET.direct(SOMEONE, "3"),
    NET.delegated(SOMEONE, "3.7", within="3"),
    ChannelCredential(token(ISSUER), token(NET.key, subject=ISSUER.entity_id, rights=10, depth=1)),
]
SIGNED = [(decode_fact, each) for each in FACTS] + [(c.decode, c.encode()) for c in CREDENTIALS]


def test_each_kind_survives_the_round_trip_at_its_documented_size():
    assert [each.decode(each.encode()) for each in CREDENTIALS] == CREDENTIALS
    assert [len(each.encode()) for each in CREDENTIALS[:3]] == [156, 185, 318]


@pytest.mark.parametrize(("decode", "data"), SIGNED, ids=range(len(SIGNED)))
@given(changes=st.data())
def test_no_change_to_a_signed_byte_is_accepted(decode, data, changes):
    at = changes.draw(st.integers(0, len(data) - 1))
    flipped = data[:at] + bytes([data[at] ^ changes.draw(st.integers(1, 255))]) + data[at + 1 :]
    for changed in (flipped, data[:-1], data[:at] + b"\0" + data[at:], data[:at] + data[at + 1 :]):
        with pytest.raises(CredentialError):
            decode(changed)


@given(st.sampled_from(SIGNED), st.binary(max_size=400))
def test_junk_is_refused(signed, junk):
    with pytest.raises(CredentialError):
        signed[0](signed[1][: len(junk) % 60] + junk)


paths = st.lists(st.integers(1, 2), max_size=4)
windows = st.tuples(st.integers(0, 2), st.integers(3, 5))


def accepts(credential):
    try:
        return credential.decode(credential.encode()) == credential
    except CredentialError:
        return False


def terms(path, window):
    scope = parse_scope(".".join(map(str, path)) or "global")
    return {"scope": scope, "not_before": window[0], "not_after": window[1]}


@given(paths, paths, st.integers(1, 7), st.integers(1, 7), windows, windows, st.booleans())
def test_a_subnet_issuer_never_widens(wide, own, most, rights, life, leaf_life, is_issuer):
    grant = NET.issue(
        subnet.IssuerGrant, issuer=ISSUER.entity_id, max_rights=most, **terms(wide, life)
    )
    key = ISSUER if is_issuer else ORG.key
    leaf = NET.issue(
        subnet.SubnetGrant, key, subject=SOMEONE, rights=rights, **terms(own, leaf_life)
    )
    within = own[: len(wide)] == wide and rights | most == most
    within &= life[0] <= leaf_life[0] and leaf_life[1] <= life[1]
    assert accepts(SubnetCredential(leaf, grant)) == (within and is_issuer)
    assert not accepts(SubnetCredential(leaf))


@given(
    st.sampled_from([1, 2, 3, 9, 10, 11]), st.integers(1, 3), windows, windows, st.integers(0, 1)
)
def test_a_channel_issuer_never_widens(most, rights, life, leaf_life, depth):
    times = [
        dict(zip(("not_before", "not_after"), each, strict=True)) for each in (life, leaf_life)
    ]
    grant = token(NET.key, subject=ISSUER.entity_id, rights=most, depth=1, **times[0])
    leaf = token(ISSUER, rights=rights, depth=depth, **times[1])
    within = rights | most == most and life[0] <= leaf_life[0] and leaf_life[1] <= life[1]
    assert accepts(ChannelCredential(leaf, grant)) == (within and most > 8 and depth == 0)
    assert not accepts(ChannelCredential(token(ISSUER, channel=8, **times[0]), grant))


@given(st.permutations(FACTS))
def test_facts_never_go_backwards(order):
    facts = Facts()
    for data in (*order, *order):
        if facts.is_news(fact := decode_fact(data), fact_id(data)):
            facts.add(fact, data)
    assert set(facts.held.values()) == set(FACTS) - {FACTS[2], FACTS[6]}
    assert (facts.org_floors, facts.heard_from) == ({(ORG.id, SOMEONE): 5}, {ORG.id: NOW + 2})
    scope = parse_scope("3.7")
    assert (facts.epoch(NET.id, scope), facts.subnet_floor(NET.id, scope, 0)) == (2, 4)
    assert [facts.subnet_floor(NET.id, scope, 0, SOMEONE, right) for right in (1, 2)] == [6, 0]


def test_a_key_signs_only_for_itself():
    with pytest.raises(UsageError, match="must be signed by"):
        ORG.certificate(SOMEONE, org=NET.id)
    with pytest.raises(UsageError, match="its authority did not sign it"):
        NET.fact(subnet.Descriptor, scope=0, authority=ORG.id)


def test_scopes_and_channel_names():
    assert (parse_scope(" 3.9 "), parse_scope("Global"), parse_scope("0")) == (0x03090000, 0, 0)
    assert [format_scope(each) for each in (0, 0x03000500)] == ["global", "3.0.5"]
    assert covers(parse_scope("3"), parse_scope("3.7"))
    assert not covers(parse_scope("3.7"), parse_scope("3"))
    assert channel_hash("fleet.telemetry") == 0x2490216253906426
    for text in ("", "256", "1.2.3.4.5", "3.", "global.1", "-1", "\u0663"):
        with pytest.raises(UsageError, match="a scope is"):
            parse_scope(text)
    for text in ("", "Upper", "/a", "a/../b", "a" * 256):
        with pytest.raises(UsageError, match="a channel's name"):
            parse_channel(text)
