"""The provider that each service name was first used for."""

from pathlib import Path

from netmesh.base.errors import SdkError
from netmesh.base.ids import parse_hex
from netmesh.store.documents import string
from netmesh.store.json_store import JsonStore, Record


class NameBindings:
    def __init__(self, path: Path) -> None:
        self._store = JsonStore(path, "names", _normalise, SdkError)
        self.path = self._store.path

    def get(self, name: str) -> bytes | None:
        return _find(self._store.read(), name)

    def setdefault(self, name: str, entity_id: bytes) -> bytes:
        with self._store.edit() as records:
            if bound := _find(records, name):
                return bound
            records.append({"name": name, "entity_id": entity_id.hex()})
        return entity_id

    def forget(self, name: str) -> bytes | None:
        """Return the provider that the name was bound to, if any."""
        with self._store.edit() as records:
            bound = _find(records, name)
            records[:] = [record for record in records if record["name"] != name]
        return bound


def _find(records: list[Record], name: str) -> bytes | None:
    return next((bytes.fromhex(r["entity_id"]) for r in records if r["name"] == name), None)


def _normalise(record: Record) -> Record:
    entity_id = parse_hex(string(record.get("entity_id"), "entity_id"), "entity_id")
    return {
        "name": string(record.get("name"), "name").strip().lower(),
        "entity_id": entity_id.hex(),
    }
