"""Audit packs, saved under the state directory and verified from the pinned root key."""

import re
import shutil
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from genesis_mesh.models.audit_pack import MANIFEST_FILE, AuditPackManifest
from genesis_mesh.workflows.audit_pack import read_pack_dir, verify_audit_pack
from pydantic import Field

from netmesh.base import files
from netmesh.genesis.offline.records import parse_exact
from netmesh.genesis.offline.verdicts import strict_report
from netmesh.genesis.server.config import DEFAULT
from netmesh.genesis.server.errors import invalid_record
from netmesh.genesis.server.records import parse_json, to_wire
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json, Result
from netmesh.genesis.workflows import anchors, journal
from netmesh.genesis.workflows.journal import Operation, OperationId
from netmesh.genesis.workflows.parties import AuthorityName, administered

Position = Annotated[int, Field(ge=1)]

_PLAIN_PATH = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*", re.ASCII)
_ARCHIVES = "/admin/evidence/archives"


def audit_pack(
    call: Call,
    operation_id: OperationId,
    authority: AuthorityName = DEFAULT,
    from_sequence: Position | None = None,
    until_sequence: Position | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> Result:
    """A pack runs between anchors, so run gm_workflow_evidence_anchors_fetch first.

    The pack is checked against the anchors that it kept; without them, omissions go unseen.
    """
    party = administered(call, authority)
    bounds = {
        "from_sequence": from_sequence,
        "until_sequence": until_sequence,
        "since": since,
        "until": until,
    }
    return journal.run(call, [party], lambda operation: _pack(call, operation, party, bounds))


def audit_archive(
    call: Call,
    operation_id: OperationId,
    authority: AuthorityName = DEFAULT,
    until_sequence: Position | None = None,
) -> Result:
    """Only a pack that verifies is recorded. Nothing is pruned, but retention may then prune."""
    party = administered(call, authority)

    def work(operation: Operation) -> Json:
        listing = party.admin("GET", _ARCHIVES).require()
        start = listing["archived_through_sequence"] + 1
        bounds = {"from_sequence": start, "until_sequence": until_sequence}
        pack = _pack(call, operation, party, bounds)
        if not pack["verified"]:
            return pack
        body = {"manifest": pack["manifest"], "location": pack["path"]}
        same = (a for a in listing["archives"] if a["pack_id"] == pack["manifest"]["pack_id"])
        recorded = operation.step(
            "record_archive",
            lambda: party.admin("POST", _ARCHIVES, body=body),
            lambda: next(({"archive": archive} for archive in same), None),
        )
        return pack | {"archive": recorded["archive"]}

    return journal.run(call, [party], work)


def _pack(call: Call, operation: Operation, authority: Authority, bounds: Json) -> Json:
    root = authority.pinned("root_public_key")
    # The mark keeps apart the packs of two operations that had one name.
    place = f"packs/{operation.name}-{operation.mark('pack')[:8]}"
    directory = journal.state_dir(call) / place
    body = {name: to_wire(value) for name, value in bounds.items() if value is not None}

    def fetch() -> str:
        _save(directory, authority.admin("POST", "/admin/evidence/audit-pack", body=body).require())
        return place

    operation.remember("save_pack", fetch)
    saved, held = read_pack_dir(directory), anchors.held(call, authority)
    result = verify_audit_pack(saved, root_public_key=root, held_anchors=held)
    return {
        **strict_report(result),
        "anchors_checked": held is not None,
        "path": place,
        "manifest": parse_json(saved[MANIFEST_FILE], "manifest"),
    }


def _save(directory: Path, pack: Any) -> None:
    manifest = parse_exact(AuditPackManifest, pack["manifest"], "manifest")
    contents = {name: text.encode() for name, text in pack["files"].items()}
    if not all(_PLAIN_PATH.fullmatch(name) for name in contents):
        raise invalid_record("files", "the pack names a file outside its directory")
    try:
        for name, data in (contents | {MANIFEST_FILE: manifest.file_bytes()}).items():
            files.write(directory / name, data)
    except OSError:
        shutil.rmtree(directory, ignore_errors=True)
        raise
