"""The tools that verify files in the workspace. A model reads the docstrings."""

import codecs
from datetime import datetime, timedelta
from typing import Annotated, Any

from genesis_mesh.workflows import audit_pack, trust_bundle
from pydantic import Field

from netmesh.genesis.offline import exports, work
from netmesh.genesis.offline.argument_types import RootKey
from netmesh.genesis.offline.verdicts import strict_report
from netmesh.genesis.offline.workspace import Workspace
from netmesh.genesis.server.errors import invalid_argument, invalid_record, not_configured
from netmesh.genesis.server.records import parse_json
from netmesh.genesis.server.session import Call
from netmesh.genesis.server.tool import Json

WorkspacePath = Annotated[str, Field(description="Relative to the workspace.", max_length=1024)]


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
    return exports.verify(
        exports.events_in(text, "export_path"),
        _object(workspace, key_history_path, "key_history_path"),
        root_public_key,
        _keys(workspace, executor_keys_path),
        _anchors(workspace, anchors_path),
        partial=partial,
        from_anchor=from_anchor,
    )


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
    return exports.executor_keys_in(_json(workspace.file(path, field), field), field)


def _anchors(workspace: Workspace, path: str | None) -> list[Any] | None:
    """From a file, or a directory's JSON files."""
    if path is None:
        return None
    field = "anchors_path"
    found = workspace.files(path, field)
    names = (name for name in found if not name or name.lower().endswith(".json"))
    return exports.anchors_in([_json(found[name], field) for name in names], field)
