"""Signed records, taken exactly as they were received.

The core's models rewrite what they read: they fill in defaults and respell times. A verifier that
is handed the parsed model would then vouch for bytes that nobody signed.
"""

from collections.abc import Iterator
from typing import Any

from genesis_mesh.models.evidence_store import EvidenceEvent
from genesis_mesh.models.genesis import Signature
from pydantic import BaseModel

from netmesh.genesis.server.errors import dotted, invalid_record
from netmesh.genesis.server.records import parse_record, tighten
from netmesh.genesis.server.tool import Json

_Path = tuple[str | int, ...]


def parse_exact(model: Any, raw: Any, field: str) -> Any:
    """Refuse an unknown field, and a signed record that is not in the core's own form."""
    parsed = parse_record(model, raw, field)
    for path in _respelled(parsed, raw, (field,)):
        reason = "missing or rewritten; give a signed record exactly as it was issued"
        raise invalid_record(dotted(path), reason)
    return parsed


def signatures_of(record: BaseModel) -> list[Any]:
    lists = (field if isinstance(field, list) else [field] for field in vars(record).values())
    return [value for values in lists for value in values if isinstance(value, Signature)]


def schema_of(model: type[BaseModel]) -> Json:
    """The model's JSON Schema. The records inside it are described briefly."""
    schema = model.model_json_schema()
    tighten(schema, brief=False)
    for definition in schema.get("$defs", {}).values():
        tighten(definition, brief=True)
    return schema


def _respelled(value: Any, raw: Any, path: _Path) -> Iterator[_Path]:
    """The fields of signed records within `value` that differ from how they were received."""
    if value is raw:
        return
    if isinstance(value, BaseModel) and (isinstance(value, EvidenceEvent) or signatures_of(value)):
        yield from _differences(value.model_dump(mode="json", by_alias=True), raw, path)
    elif isinstance(raw, dict):
        fields = value if isinstance(value, dict) else getattr(value, "__dict__", {})
        for key in raw.keys() & fields.keys():
            yield from _respelled(fields[key], raw[key], (*path, key))
    elif isinstance(raw, list) and isinstance(value, list | tuple):
        for index, pair in enumerate(zip(value, raw, strict=False)):
            yield from _respelled(*pair, (*path, index))


def _differences(written: Any, raw: Any, path: _Path) -> Iterator[_Path]:
    """An absent field counts as null."""
    if written == raw:
        return
    if isinstance(written, dict) and isinstance(raw, dict):
        for key in written | raw:
            yield from _differences(written.get(key), raw.get(key), (*path, key))
    elif isinstance(written, list) and isinstance(raw, list) and len(written) == len(raw):
        for index, pair in enumerate(zip(written, raw, strict=True)):
            yield from _differences(*pair, (*path, index))
    else:
        yield path
