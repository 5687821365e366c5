"""What admission by a Genesis certificate costs a small call, and the rate of governed calls."""

import json
from pathlib import Path

from loadtests.bench import comparison, keys, report
from loadtests.bench.adapters.netmesh_genesis import CAPABILITY, state_of
from loadtests.bench.comparison import Measure
from loadtests.bench.processes import free_port, output_of, started
from loadtests.bench.trials import NETMESH, Bench, Contender, Trial
from loadtests.bench.workload import Workload
from netmesh import load_identity
from netmesh.genesis import key_files
from netmesh.genesis.client import AuthorityClient, Operator

_CERTIFIED = Contender("netmesh, by certificate", "netmesh_genesis", ours=True)
_GOVERNED = Contender("netmesh, governed", "netmesh_genesis", ("governed",), ours=True)
_OUT, _TOKEN = Path("genesis-mesh.out"), Path("genesis-mesh.token")


def run(bench: Bench) -> None:
    report.heading(
        "Genesis on the mesh",
        "A real authority on the same cores, with TLS, SQLite and one worker. A governed call is "
        "one decision, two durable writes at the provider and one upload of evidence.",
    )
    serve = [keys.NET_MESH, "genesis", "authority", "serve", "--state-dir", "genesis-mesh.state"]
    with started([*serve, "--bind", f"127.0.0.1:{free_port()}", "--bootstrap-out", _OUT]) as child:
        _enroll(child.receive())
        many = Workload(64)
        outcomes = bench.compare(Trial(each, many) for each in (NETMESH, _CERTIFIED))
        measure = Measure("64 B, 64 in flight", many, report.CALL_RATE, 0.8)
        comparison.show(outcomes, [measure], _CERTIFIED, [NETMESH])
        governed = bench.compare((Trial(_GOVERNED, Workload(n)) for n in (1, 8)), seconds=2)
    report.table(
        ["Governed calls in flight", "Rate"],
        ([str(t.workload.in_flight), report.CALL_RATE.cell(each)] for t, each in governed.items()),
    )
    report.problems(governed)


def _enroll(ready: dict[str, str]) -> None:
    from nacl.signing import SigningKey

    key_id = json.loads((_OUT / "mcp.json").read_text())["operator_key_id"]
    operator = Operator(key_id, SigningKey(key_files.read_private(_OUT / "operator.key").seed))
    url, ca_file = ready["url"], _OUT / "ca.pem"
    with AuthorityClient(url, audience=ready["authority_public_key"], ca_file=ca_file) as client:

        def post(path: str, **fields: object) -> dict[str, str]:
            body = {"roles": ["role:client"], **fields}
            return client.request("POST", path, body=body, operator=operator).require()

        for identity in (keys.PROVIDER, keys.CONSUMER):
            name, key = identity.stem, key_files.encode(load_identity(identity).entity_id)
            made = post(
                "/admin/invite", node_sovereign_id=name, executor_resource_prefix=f"{name}/"
            )
            _TOKEN.write_text(made["token_id"])
            output_of(
                *(keys.NET_MESH, "genesis", "enroll", url, "--token", f"file:{_TOKEN}"),
                *("--root-key", ready["root_public_key"], "--ca-file", ca_file),
                *("--state-dir", state_of(identity), "--identity", identity),
            )
            claims = {"capabilities": [CAPABILITY]}
            post("/admin/attestations", subject_id=name, subject_public_key=key, claims=claims)
