"""What the callers saw and what the providers did, as lines of JSON in a shared directory.

Each line is one appending write, so it outlasts a kill. All containers read one kernel's clock.
"""

import enum
import os
from pathlib import Path
from typing import Generic, TypeVar

import msgspec


class Outcome(enum.StrEnum):
    ACKNOWLEDGED = "acknowledged"
    WRONG_REPLY = "wrong reply"
    DENIED = "denied"
    NOT_RUN = "not run"
    UNKNOWN = "unknown"


class Call(msgspec.Struct, frozen=True, array_like=True):
    id: str
    """The caller's name, a slash, and a random number."""
    route: str
    began: float
    ended: float
    outcome: Outcome
    error: str = ""


class Execution(msgspec.Struct, frozen=True, array_like=True):
    id: str
    provider: str
    tool: str
    at: float

    @property
    def caller(self) -> str:
        return self.id.partition("/")[0]


T = TypeVar("T", Call, Execution)


def _path(directory: Path | str, kind: type) -> Path:
    return Path(directory, f"{kind.__name__.lower()}s.jsonl")


def append(record: Call | Execution) -> None:
    with _path(os.environ["SOAK_RECORDS"], type(record)).open("ab", buffering=0) as file:
        file.write(msgspec.json.encode(record) + b"\n")


class Journal(Generic[T]):
    """Starts an empty file of one kind of record, and follows it."""

    def __init__(self, directory: Path, kind: type[T]) -> None:
        self._path = _path(directory, kind)
        self._decoder = msgspec.json.Decoder(kind)
        self._offset = 0
        self._records: list[T] = []
        self._path.write_bytes(b"")
        self._path.chmod(0o666)  # The containers run as a user of their own.

    def read(self) -> list[T]:
        """Every whole line so far."""
        with self._path.open("rb") as file:
            file.seek(self._offset)
            lines, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(lines + newline)
        self._records += self._decoder.decode_lines(lines)
        return self._records
