"""A copy of an evidence store's anchors, kept outside the authority that could rewrite them."""

from typing import Any

import msgspec
from genesis_mesh.models.evidence_store import StoreAnchor
from genesis_mesh.trust.evidence_store import verify_store_anchors

from netmesh.base import files
from netmesh.genesis.offline import work
from netmesh.genesis.offline.records import parse_exact
from netmesh.genesis.server.config import DEFAULT
from netmesh.genesis.server.records import to_wire
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json
from netmesh.genesis.workflows.journal import state_dir
from netmesh.genesis.workflows.parties import AuthorityName, administered, history_of
from netmesh.store.record_file import RecordFile

ROUTE = "/admin/evidence/anchors"
PAGE = 1000


class Held(msgspec.Struct):
    anchors: list[Json]


def evidence_anchors_fetch(
    call: Call, authority: AuthorityName = DEFAULT, anchor_now: bool = True
) -> Json:
    """`anchor_now` first has the latest entry anchored, which changes nothing if it already is."""
    party = administered(call, authority)
    file = _file(call, party)
    history = history_of(party)
    if anchor_now:
        party.admin("POST", ROUTE, body={}).require()
    with files.lock(file.path):
        kept = (file.read() or Held([])).anchors
        served = _served(party)
        chain = verify_store_anchors(
            served, na_public_keys=history, sovereign_id=history.sovereign_id
        )
        anchors = to_wire(served)
        failures = chain.failures
        if anchors[: len(kept)] != kept:
            failures = [*failures, {"reason": "held_anchor_removed_or_rewritten"}]
        if not failures:
            file.write(Held(anchors))
    return {
        "verified": not failures,
        "failures": failures,
        "new_anchors": 0 if failures else len(anchors) - len(kept),
        "anchored_through_sequence": None if failures else chain.anchored_through_sequence,
        "path": f"anchors/{file.path.name}",
    }


def held(call: Call, authority: Authority) -> list[Any] | None:
    kept = _file(call, authority).read() or Held([])
    return [parse_exact(StoreAnchor, each, "anchors") for each in kept.anchors] or None


def _file(call: Call, authority: Authority) -> RecordFile[Held]:
    return RecordFile(state_dir(call) / "anchors" / f"{authority.name}.json", Held)


def _served(authority: Authority) -> list[Any]:
    anchors: list[Any] = []
    while True:
        query = {"after_anchor": len(anchors), "limit": PAGE}
        page = authority.admin("GET", ROUTE, query=query).require()
        anchors += [parse_exact(StoreAnchor, each, "anchors") for each in page["anchors"]]
        work.require(len(anchors), "the number of anchors")
        if not page["anchors"] or page["next_after_anchor"] is None:
            return anchors
