"""Both back ends must route and translate alike, for one socket that talks to many peers."""

from netmesh_harness import Nat, Network
from tests.harness.probing import PORT, Probe, probed


def test_hosts_without_nat_see_each_other_as_they_are(harness):
    lab = harness.start(Network("office"), probed("a"), probed("b", network="office"))
    a, b = map(Probe, lab)
    assert (a.introduce(b), b.introduce(a)) == (a.address, b.address)
    assert (a.dial(b.address), b.dial(a.address)) == (a.host.ip, b.host.ip)

    unbound = Probe(a.host, "0.0.0.0:0")
    seen = unbound.introduce(b)
    assert seen.startswith(f"{a.host.ip}:")
    b.send(seen, "reply")
    assert unbound.receive() == {
        "event": "datagram",
        "source": b.address,
        "text": "reply",
        "size": 5,
    }


def test_a_nat_keeps_the_port_or_picks_one_for_each_peer(harness):
    lab = harness.start(
        probed("one"),
        probed("two"),
        probed("kept", nat=Nat.PORT_PRESERVING),
        probed("random", nat=Nat.RANDOM),
    )
    one, two, kept, random = map(Probe, lab)
    assert {kept.introduce(one), kept.introduce(two)} == {f"{kept.host.public_ip}:{PORT}"}
    assert kept.host.public_ip != kept.host.ip

    # Three peers, so that chance cannot make their ports all equal.
    peers = [one, two, Probe(one.host, one.host.bind(PORT + 1))]
    for peer, port in zip(peers, [PORT, PORT, PORT + 1], strict=True):
        random.send(peer.host.address(port), "hello")
    seen = [peer.receive()["source"] for peer in peers]
    assert len(set(seen)) > 1
    assert {address.split(":")[0] for address in seen} == {random.host.public_ip}
    assert random.introduce(one) == seen[0]
    assert random.dial(one.address) == random.host.public_ip


def test_a_nat_lets_in_only_replies_so_peers_must_punch_a_hole(harness):
    nat = Nat.PORT_PRESERVING
    relay, a, b = map(
        Probe, harness.start(probed("relay"), probed("a", nat=nat), probed("b", nat=nat))
    )
    a_outside, b_outside = a.introduce(relay), b.introduce(relay)

    a.send(b_outside, "too early")
    a.send(b.address, "to a private address")
    assert a.dial(b.address, timeout=1) == ""
    a.introduce(relay)
    relay.send(b_outside, "from the relay")
    assert b.texts_before("from the relay") == []

    b.send(a_outside, "through the hole")
    assert a.receive()["source"] == b_outside
    a.send(b_outside, "and back")
    assert (b.receive()["text"], a.introduce(relay)) == ("and back", a_outside)


def test_neighbours_share_a_public_address_and_reach_each_other_inside(harness):
    lab = harness.start(
        Network("home", Nat.PORT_PRESERVING),
        probed("server"),
        probed("a", network="home"),
        probed("b", network="home"),
    )
    server, a, b = map(Probe, lab)
    assert a.introduce(b) == a.address
    assert a.dial(b.address) == a.host.ip
    outside = [a.introduce(server), b.introduce(server)]
    assert len(set(outside)) == 2
    assert {address.split(":")[0] for address in outside} == {a.host.public_ip}

    # A fault tells them apart, although the server cannot.
    with lab.faults.partition(a.host, server.host):
        a.send(server.address, "cut")
        a.introduce(b)
        b.send(server.address, "not cut")
        assert server.texts_before("not cut") == []
