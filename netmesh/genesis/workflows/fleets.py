"""Several authorities at once. A member that does not answer is never reported as a denial."""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from genesis_mesh.trust.connectome import explain_trust_path
from genesis_mesh.trust.treaty_lifecycle import is_lifecycle_active
from pydantic import Field

from netmesh.base.errors import NetMeshError
from netmesh.genesis.server.dispatch import as_tool_error
from netmesh.genesis.server.errors import invalid_argument
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json, Result
from netmesh.genesis.workflows import journal, treaties
from netmesh.genesis.workflows.federation import recognition
from netmesh.genesis.workflows.journal import Operation, OperationId
from netmesh.genesis.workflows.parties import Hours, Roles, history_of

FleetName = Annotated[str, Field(description="A name in the config's fleets.")]


def fleet_status(call: Call, fleet: FleetName) -> Json:
    """A member is ready if it says so and, where its root key is pinned, is who it should be."""

    def probe(member: Authority) -> Json:
        member.get("/readyz").require()
        if member.config.root_public_key is None:
            return {"identity": "not_pinned"}
        return {"identity": "verified", "sovereign_id": history_of(member).sovereign_id}

    found = _ask(call, call.fleet(fleet), probe)
    members = {name: {"ready": "error" not in row, **row} for name, row in found.items()}
    return {"ready": all(row["ready"] for row in members.values()), "members": members}


def fleet_verify(call: Call, fleet: FleetName) -> Result:
    """Each path is judged in the graph of the member that it starts from."""

    def read(member: Authority) -> Json:
        history = history_of(member)
        return {"history": history, "graph": member.get("/recognition-graph").require()}

    found = _ask(call, call.fleet(fleet), read)
    errors = {name: row["error"] for name, row in found.items() if "error" in row}
    ids = _sovereign_ids({name: found[name]["history"] for name in found if name not in errors})
    pairs = []
    for source, target in itertools.permutations(ids, 2):
        path = explain_trust_path(found[source]["graph"], ids[source], ids[target])
        verdict = {key: path[key] for key in ("trusted", "reason", "hop_count")}
        pairs.append({"from": source, "to": target, **verdict})
    if errors:
        return Result({"pairs": pairs, "errors": errors}, "incomplete")
    trusted = all(pair["trusted"] for pair in pairs)
    return Result({"trusted": trusted, "pairs": pairs}, "ok" if trusted else "denied")


def fleet_mesh(
    call: Call,
    operation_id: OperationId,
    fleet: FleetName,
    roles: Roles,
    validity_hours: Hours = 168,
) -> Result:
    """A pair is left alone if a live treaty of any scope names the subject's present keys."""
    members = call.fleet(fleet)
    for member in members:
        member.operator()

    def work(operation: Operation) -> Json:
        histories = {member.name: history_of(member) for member in members}
        ids = _sovereign_ids(histories)
        issued, kept = {}, []
        for acceptor in members:
            rows = treaties.listed(acceptor, issuer_sovereign_id=ids[acceptor.name])
            live = [row["treaty"] for row in rows if is_lifecycle_active(row["lifecycle"])]
            for issuer in (name for name in histories if name != acceptor.name):
                pair = f"{acceptor.name}->{issuer}"
                body = recognition(histories[issuer], roles, None, validity_hours)
                if not operation.began(pair) and any(_covers(each, body) for each in live):
                    kept.append(pair)
                else:
                    issued[pair] = treaties.issue(operation, pair, acceptor, body)["treaty_id"]
        return {"issued": issued, "kept": kept}

    return journal.run(call, members, work)


def _covers(treaty: Json, wanted: Json) -> bool:
    is_same = treaty["subject_sovereign_id"] == wanted["subject_sovereign_id"]
    return is_same and set(wanted["subject_public_keys"]) <= set(treaty["subject_public_keys"])


def _sovereign_ids(histories: dict[str, Any]) -> dict[str, str]:
    ids = {name: history.sovereign_id for name, history in histories.items()}
    if len(set(ids.values())) < len(ids):
        raise invalid_argument("fleet", "two members have one network name; they must differ")
    return ids


def _ask(
    call: Call, members: Sequence[Authority], question: Callable[[Authority], Json]
) -> dict[str, Json]:
    """All at once, so that silent members cost one timeout between them."""

    def answer(member: Authority) -> Json:
        try:
            return question(member)
        except NetMeshError as error:
            return {"error": as_tool_error(error, call.tool).to_json()}

    with ThreadPoolExecutor(len(members)) as pool:
        names = (member.name for member in members)
        return dict(zip(names, pool.map(answer, members), strict=True))
