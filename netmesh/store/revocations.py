"""Revocation floors: what an issuer signed below its floor's generation is dead."""

from pathlib import Path

from netmesh.base.errors import SdkError, UsageError
from netmesh.base.ids import parse_hex
from netmesh.base.limits import SUBJECT_REVOKED
from netmesh.store.documents import string
from netmesh.store.json_store import JsonStore, Record


class RevocationStore:
    def __init__(self, path: str | Path) -> None:
        self._store = JsonStore(path, "floors", _normalise, SdkError)
        self.path = self._store.path

    def read(self) -> dict[bytes, int]:
        """The floor of each issuer, by entity id."""
        return _floors(self._store.read())

    def raise_floor(self, issuer: bytes, generation: int) -> int:
        """Floors never fall. Return the floor that now holds."""
        wanted = _normalise({"issuer": issuer.hex(), "generation": generation})
        with self._store.edit() as records:
            mine = [record for record in records if record["issuer"] == wanted["issuer"]]
            for record in mine:
                record["generation"] = max(record["generation"], generation)
            if not mine:
                records.append(wanted)
                records.sort(key=lambda record: record["issuer"])
        return _floors(records)[issuer]


def _floors(records: list[Record]) -> dict[bytes, int]:
    # Sorted, so that the highest floor wins where an edited file lists an issuer twice.
    return dict(sorted((bytes.fromhex(each["issuer"]), each["generation"]) for each in records))


def _normalise(record: Record) -> Record:
    generation = record.get("generation")
    if type(generation) is not int or not 0 <= generation <= SUBJECT_REVOKED:
        raise UsageError(f"generation must be a whole number from 0 to {SUBJECT_REVOKED}")
    issuer = parse_hex(string(record.get("issuer"), "issuer"), "issuer")
    return {"issuer": issuer.hex(), "generation": generation}
