"""A source tree and a large file cross two NATs, through a partition and a killed receiver."""

import io
import json
import tarfile
from pathlib import Path

import pytest

from netmesh.store.destination import Destination
from netmesh_harness import Host, Nat, until
from tests.journeys.managed import Site, ask, ready
from tests.journeys.roles import OWN_KEYS, PORT, found_mesh
from tests.support import trees

ROOT = Path(__file__).parents[2]
MIB = 2**20
SIZE = 256 * MIB
FILES = {"trees.py": Path(trees.__file__)}

MAKE = """
import random, sys, tarfile
tarfile.open(fileobj=sys.stdin.buffer, mode="r|").extractall("sent/tree", filter="tar")
with open("sent/large", "wb") as large:
    large.writelines(random.randbytes(2**20) for _ in range(int(sys.argv[1]) >> 20))
"""
DESCRIBE = "import json, sys, trees; print(json.dumps(trees.describe(sys.argv[1])))"


def source_archive():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name in ("netmesh", "docs", "tests", "images"):
            archive.add(ROOT / name, name, filter=lambda e: None if "__pycache__" in e.name else e)
        link = tarfile.TarInfo("manual")
        link.type, link.linkname = tarfile.SYMTYPE, "docs"
        archive.addfile(link)
    return packed.getvalue()


def assert_same(sender, receiver):
    sent = json.loads(sender.run("python", "-c", DESCRIBE, "sent").stdout)
    assert json.loads(receiver.run("python", "-c", DESCRIBE, "got").stdout) == sent
    assert sent.keys() > {"large", "tree/manual", "tree/netmesh/node/mesh.py"}


@pytest.mark.containers
@pytest.mark.timeout(300)
def test_a_tree_and_a_large_file_survive_a_partition_and_a_killed_receiver(harness):
    lab = harness.start(
        Host("relay"),
        Host("operator"),
        Host("sender", nat=Nat.PORT_PRESERVING, files=FILES),
        Host("receiver", nat=Nat.RANDOM, files=FILES),
    )
    site, sender, receiver = Site(lab), lab["sender"], lab["receiver"]
    site.join(sender, receiver)
    member = site.members()["receiver"]
    node = sender.start(
        "net-mesh", "-v", "up", "--bind", sender.bind(), "--store-allow", member["entity_id"]
    )
    sender.run("python", "-c", MAKE, SIZE, stdin=source_archive())
    ready(node)
    tree = ask(sender, "transfer", "send-dir", "sent/tree", "--stage")["remote_ref"]
    large = ask(sender, "transfer", "send-blob", "sent/large", "--stage")["blob_ref"]

    def served(beyond):
        """How far the receiver has come, by the sender's account, once that is past `beyond`."""

        def look():
            listed = ask(sender, "transfer", "ls", "--bind", sender.bind())["transfers"]
            return next((t["bytes_received"] for t in listed if t["bytes_received"] > beyond), None)

        return until(look, 90, what="the transfer to advance")

    receive = ("net-mesh", "-v", "transfer")
    own = ("--bind", receiver.bind())
    with lab.faults.bandwidth(60_000_000, receiver):
        receiving = receiver.start(
            *receive, "recv-blob", "--blob-ref", large, "--out", "got/large", *own
        )
        served(0)
        with lab.faults.partition(receiver):
            receiving.await_log("failed")
            before = served(0)
        arrived = served(before)
        lab.faults.kill(receiver)
    assert not receiver.exists("got/large")

    resumed = receiving.restart()
    assert resumed.wait(120) == 0, resumed.stderr
    assert 0 < json.loads(resumed.stdout)["fetched_bytes"] <= SIZE - arrived
    receiver.run(*receive, "recv-dir", "--remote-ref", tree, "--out", "got/tree", *own)

    assert_same(sender, receiver)


def test_a_directory_from_a_listening_store_resumes_after_a_partition_and_a_kill(harness):
    lab = harness.start(Host("sender", files=FILES), Host("receiver", nat=Nat.RANDOM, files=FILES))
    sender, receiver = lab["sender"], lab["receiver"]
    allow = ("--allow", found_mesh(lab)["receiver"]["operator_id_hex"])
    serving = sender.start(
        *("net-mesh", "transfer", "serve", "--store", "store", *OWN_KEYS, *allow),
        *("--bind", sender.bind(PORT)),
    )
    sender.run("python", "-c", MAKE, 12 * MIB, stdin=source_archive())
    ref = ask(sender, "transfer", "send-dir", "sent", "--store", "store")["remote_ref"]
    connection = serving.event("ready")["connection"]
    packets = lab.faults.count(sender, receiver, one_way=True, min_size=1000)

    with lab.faults.bandwidth(40_000_000, receiver):
        receiving = receiver.start(
            *("net-mesh", "transfer", "recv-dir", "--remote-ref", ref, "--out", "got", *OWN_KEYS),
            *("--node-addr", sender.address(PORT), "--node-id", connection["node_id"]),
            *("--node-pubkey", connection["node_pubkey"], "--concurrency", 1),
        )
        until(lambda: packets.hits > 100, what="the transfer to begin")
        with lab.faults.partition() as partition:
            until(lambda: partition.hits > 2, what="the partition to be felt")
        partial = Destination("got", is_tree=True, force=True).partial.name
        until(lambda: receiver.exists(f"{partial}/content/large"), what="the first chunk")
        lab.faults.kill(receiver)
    assert not receiver.exists("got")

    resumed = receiving.restart()
    assert resumed.wait() == 0, resumed.stderr
    assert_same(sender, receiver)
