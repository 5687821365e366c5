"""A leave that is killed at each step that changes the disk."""

import signal
import time
from itertools import count

from netmesh.store.authority_dir import Held, Wallet
from netmesh.store.relations import RelationStore
from netmesh.store.state_dir import StateDir
from tests.cli.test_join_faults import crashing
from tests.support.authority import Subnets

OFFER = b"the link that gave it"


def test_a_killed_leave_leaves_no_way_back_in_by_the_old_link(nodes):
    credential = Subnets(time.time).direct(bytes(32), "3.7").encode()
    for number in count(1):
        (state := StateDir(nodes.cli.home / f"d{number}")).make()
        state.authority.wallet.write(Wallet([Held("subnet", "3.7", credential, offer=OFFER)]))
        line = "subnet", "leave", "3.7", "--state-dir", state.path
        code = nodes.start(*line, program=crashing(r"os\.rename", number)).wait()
        store = RelationStore(state.authority)
        if code == -signal.SIGKILL:
            store.leave("subnet", "3.7", 1)
        assert [each.state for each in store.held()] == ["left"]
        assert store.links().left_offers == [("subnet", OFFER)]
        if code != -signal.SIGKILL:
            break
    assert code == 0
    assert number > 2
