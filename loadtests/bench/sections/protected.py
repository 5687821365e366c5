"""What an org's protection costs a small call, and whether revocations add to that."""

import os
import time

from loadtests.bench import comparison, keys, report
from loadtests.bench.comparison import Measure
from loadtests.bench.trials import NETMESH, Bench, Contender, Trial
from loadtests.bench.workload import Workload
from netmesh.authority.facts import encode_fact
from netmesh.authority.org import Floors
from netmesh.cli.authority_keys import load_org_key

_REVOCATIONS = 100_000
_PROTECTED = Contender("netmesh, protected", "netmesh_org", ours=True)
_CROWDED = Contender(f"protected, {_REVOCATIONS:,} revoked", "netmesh_org", ("floors",), ours=True)
_ORIGINAL = Contender("net-mesh binding, protected", "original_org")


def run(bench: Bench) -> None:
    report.heading("Protected calls", "Within one org, beside public calls and the original.")
    org = load_org_key(keys.create_org(), insecure_permissions=False)
    rows = tuple((os.urandom(32), 1) for _ in range(_REVOCATIONS))
    floors = Floors(org=org.entity_id, issued_at=int(time.time()), floors=rows)
    keys.MANY_FLOORS.write_bytes(encode_fact(floors.signed_by(org)))
    many = Workload(64)
    outcomes = bench.compare(Trial(c, many) for c in (NETMESH, _PROTECTED, _CROWDED, _ORIGINAL))
    for ours, rival, required in (
        (_PROTECTED, NETMESH, 0.8),
        (_CROWDED, _PROTECTED, 0.95),
        (_PROTECTED, _ORIGINAL, 2),
    ):
        pair = {trial: each for trial, each in outcomes.items() if trial.contender in (ours, rival)}
        measure = Measure("64 B, 64 in flight", many, report.CALL_RATE, required)
        comparison.show(pair, [measure], ours, [rival])
