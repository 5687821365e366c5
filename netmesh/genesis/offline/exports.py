"""Verifying an evidence export from a root key, whether it came from a file or from a result."""

from typing import Any

from genesis_mesh.models.evidence_store import StoreAnchor
from genesis_mesh.trust import evidence_store
from pydantic import TypeAdapter

from netmesh.base.errors import CredentialError
from netmesh.genesis.mesh.records import key_history
from netmesh.genesis.offline.argument_types import RootKey
from netmesh.genesis.offline.records import parse_exact
from netmesh.genesis.offline.verdicts import strict_report
from netmesh.genesis.server.errors import invalid_record
from netmesh.genesis.server.records import parse_record
from netmesh.genesis.server.tool import Json

_ANCHORS = TypeAdapter(list[StoreAnchor])
_EXECUTOR_KEY = TypeAdapter(evidence_store.ExecutorKey)


def evidence_verify_export(
    export: str | list[str],
    key_history: Json,
    root_public_key: RootKey,
    executor_keys: Json | list[Json],
    anchors: Json | list[Json] | None = None,
    partial: bool = False,
    from_anchor: bool = False,
) -> Json:
    """`export` is the result of na_evidence_store_export, or a list of its pages in order.

    `key_history` and `executor_keys` are the results of na_key_history_key_history and
    na_evidence_store_list_executor_keys. Without `anchors` that were kept outside the authority,
    removed entries go unseen. The export must span them all, unless it is `partial` or starts
    `from_anchor`.
    """
    return verify(
        events_in(export if isinstance(export, str) else "\n".join(export), "export"),
        key_history,
        root_public_key,
        executor_keys_in(executor_keys, "executor_keys"),
        None if anchors is None else anchors_in([anchors], "anchors"),
        partial=partial,
        from_anchor=from_anchor,
    )


def verify(
    events: list[Any],
    history_view: Json,
    root_public_key: str,
    executor_keys: dict[str, Any],
    anchors: list[Any] | None,
    *,
    partial: bool,
    from_anchor: bool,
) -> Json:
    try:
        history = key_history(history_view, root_public_key)
    except CredentialError as error:
        return {"verified": False, "failures": [{"reason": "key_history", "detail": str(error)}]}
    result = evidence_store.verify_evidence_events(
        events,
        na_public_keys=history,
        executor_keys=executor_keys,
        checkpoint=evidence_store.export_checkpoint(events),
    )
    if anchors:
        for fault in evidence_store.verify_store_anchors(anchors, na_public_keys=history).failures:
            result.fail(None, fault["reason"], f"anchor {fault['anchor_sequence']}")
        evidence_store.check_events_against_anchors(
            events, anchors, result, partial=partial, from_anchor=from_anchor
        )
    return {**strict_report(result), "anchors_checked": anchors is not None}


def events_in(text: str, field: str) -> list[Any]:
    try:
        events: list[Any] = evidence_store.parse_export_lines(text.split("\n"))
    except ValueError as error:
        reason = getattr(error, "reason", "a line is not an evidence event")
        raise invalid_record(field, f"not an evidence export ({reason})") from None
    if not events:
        raise invalid_record(field, "holds no evidence")
    return events


def executor_keys_in(listing: Any, field: str) -> dict[str, Any]:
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


def anchors_in(values: list[Any], field: str) -> list[Any]:
    """Each value is one anchor, a list of them, or the authority's listing."""
    anchors = []
    for value in values:
        listed = value.get("anchors", [value]) if isinstance(value, dict) else value
        anchors += parse_exact(_ANCHORS, listed, field)
    if not anchors:
        raise invalid_record(field, "holds no anchors")
    return sorted(anchors, key=lambda anchor: anchor.anchor_sequence)
