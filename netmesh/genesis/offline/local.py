"""The tools that verify files in the workspace. A model reads the docstrings."""

import codecs
from datetime import datetime, timedelta
from typing import Annotated, Any

from genesis_mesh.models.evidence_store import StoreAnchor
from genesis_mesh.trust import evidence_store
from genesis_mesh.workflows import audit_pack, trust_bundle
from pydantic import Field, TypeAdapter

from netmesh.base.errors import CredentialError
from netmesh.genesis.mesh.records import key_history
from netmesh.genesis.offline import work
from netmesh.genesis.offline.argument_types import RootKey
from netmesh.genesis.offline.records import parse_exact
from netmesh.genesis.offline.verdicts import strict_report
from netmesh.genesis.offline.workspace import Workspace
from netmesh.genesis.server.errors import invalid_argument, invalid_record, not_configured
from netmesh.genesis.server.records import parse_json, parse_record
from netmesh.genesis.server.session import Call
from netmesh.genesis.server.tool import Json

WorkspacePath = Annotated[str, Field(description="Relative to the workspace.", max_length=1024)]

_ANCHORS = TypeAdapter(list[StoreAnchor])
_EXECUTOR_KEY = TypeAdapter(evidence_store.ExecutorKey)


def audit_verify(
    call: Call,
    pack_dir: WorkspacePath,
    root_public_key: RootKey,
    anchors_path: WorkspacePath | None = None,
    executor_keys_path: WorkspacePath | None = None,
    changes_path: WorkspacePath | None = None,
    period: tuple[datetime, datetime] | None = None,
    tolerance: timedelta = audit_pack.DEFAULT_TOLERANCE,
) -> Json:
    """Without the anchors that you hold, a pack can be whole and still leave entries out.

    `changes_path` is an outside log, in CSV or JSON, whose changes must all be in the pack.
    """
    workspace = _workspace(call)
    files = workspace.files(pack_dir, "pack_dir")
    if "" in files:
        raise invalid_argument("pack_dir", "is not a directory")
    changes = None
    if changes_path is not None:
        text = _text(workspace.file(changes_path, "changes_path"), "changes_path")
        changes = audit_pack.parse_changes(text, csv_format=changes_path.lower().endswith(".csv"))
    work.check_pack(files, changes)
    result = audit_pack.verify_audit_pack(
        files,
        root_public_key=root_public_key,
        held_anchors=_anchors(workspace, anchors_path),
        executor_keys=None if executor_keys_path is None else _keys(workspace, executor_keys_path),
        changes=changes,
        period=period,
        tolerance=tolerance,
    )
    return {**strict_report(result), "anchors_checked": anchors_path is not None}


def evidence_verify_export(
    call: Call,
    export_path: WorkspacePath,
    key_history_path: WorkspacePath,
    root_public_key: RootKey,
    executor_keys_path: WorkspacePath,
    anchors_path: WorkspacePath | None = None,
    partial: bool = False,
    from_anchor: bool = False,
) -> Json:
    """The files hold what the authority's export, key history and executor key routes return.

    With anchors, the export must span them all, unless it is `partial` or starts `from_anchor`.
    """
    workspace = _workspace(call)
    text = _text(workspace.file(export_path, "export_path"), "export_path")
    try:
        events = evidence_store.parse_export_lines(text.split("\n"))
    except ValueError as error:
        reason = getattr(error, "reason", "a line is not an evidence event")
        raise invalid_record("export_path", f"not an evidence export ({reason})") from None
    if not events:
        raise invalid_record("export_path", "holds no evidence")
    view = _object(workspace, key_history_path, "key_history_path")
    keys, anchors = _keys(workspace, executor_keys_path), _anchors(workspace, anchors_path)
    try:
        history = key_history(view, root_public_key)
    except CredentialError as error:
        return {"verified": False, "failures": [{"reason": "key_history", "detail": str(error)}]}
    result = evidence_store.verify_evidence_events(
        events,
        na_public_keys=history,
        executor_keys=keys,
        checkpoint=evidence_store.export_checkpoint(events),
    )
    if anchors:
        for fault in evidence_store.verify_store_anchors(anchors, na_public_keys=history).failures:
            result.fail(None, fault["reason"], f"anchor {fault['anchor_sequence']}")
        evidence_store.check_events_against_anchors(
            events, anchors, result, partial=partial, from_anchor=from_anchor
        )
    return {**strict_report(result), "anchors_checked": anchors is not None}


def trust_bundle_inspect(call: Call, bundle_path: WorkspacePath) -> Json:
    """A bundle that one party wrote from end to end passes: no signature is checked."""
    return inspect_bundle(_object(_workspace(call), bundle_path, "bundle_path"))


def inspect_bundle(bundle: Json) -> Json:
    report = trust_bundle.validate_trust_bundle(bundle)
    return {
        "valid": not report["errors"],
        "signatures_checked": False,
        **report,
        "bundle_hash": trust_bundle.bundle_hash(bundle),
        "summary": trust_bundle.bundle_summary(bundle),
    }


def executor_keys(listing: Any, field: str) -> dict[str, Any]:
    """The core's executor keys, by id, from the authority's list of them."""
    rows = listing.get("executor_keys") if isinstance(listing, dict) else listing
    if not isinstance(rows, list) or not all(isinstance(row, dict) for row in rows):
        raise invalid_record(field, "must be a list of executor keys")
    names = ("key_id", "public_key", "executor_sovereign_id", "role", "resource_prefix")
    keys = {}
    for row in rows:
        given = {name: row[name] for name in names if row.get(name) is not None}
        key = parse_record(_EXECUTOR_KEY, given, field)
        keys[key.key_id] = key
    return keys


def _workspace(call: Call) -> Workspace:
    call.require("local")
    if call.config.workspace is None:
        raise not_configured("workspace")
    return Workspace(call.config.workspace, call.config.max_input_bytes)


def _text(data: bytes, field: str) -> str:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError:
        raise invalid_record(field, "is not UTF-8 text") from None


def _json(data: bytes, field: str) -> Any:
    return parse_json(_text(data, field), field)


def _object(workspace: Workspace, path: str, field: str) -> Json:
    value = _json(workspace.file(path, field), field)
    if not isinstance(value, dict):
        raise invalid_record(field, "must hold a JSON object")
    return value


def _keys(workspace: Workspace, path: str) -> dict[str, Any]:
    field = "executor_keys_path"
    return executor_keys(_json(workspace.file(path, field), field), field)


def _anchors(workspace: Workspace, path: str | None) -> list[Any] | None:
    """From a file or a directory's JSON files: one anchor, a list, or the authority's listing."""
    if path is None:
        return None
    field, anchors = "anchors_path", []
    for name, data in workspace.files(path, field).items():
        if not name or name.lower().endswith(".json"):
            value = _json(data, field)
            listed = value.get("anchors", [value]) if isinstance(value, dict) else value
            anchors += parse_exact(_ANCHORS, listed, field)
    if not anchors:
        raise invalid_record(field, "holds no anchors")
    return sorted(anchors, key=lambda anchor: anchor.anchor_sequence)
