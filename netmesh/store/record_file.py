"""A private JSON file that holds one typed record, with a format version."""

import json
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from netmesh.base import files, secret_files
from netmesh.base.errors import SdkError
from netmesh.base.limits import MIB
from netmesh.store.documents import FORMAT_VERSION, Document, check_version

T = TypeVar("T", bound=msgspec.Struct)

_MAX_SIZE = 256 * MIB


class RecordFile(Generic[T]):
    def __init__(self, path: Path, kind: type[T], *, secret: bool = False) -> None:
        self.path = path
        self._kind = kind
        self._secret = secret

    def read(self) -> T | None:
        """None if there is no such file. A damaged one is an SdkError with its line."""
        try:
            document = Document(self.path, self._bytes(), SdkError)
        except FileNotFoundError:
            return None
        try:
            fields = json.loads(document.text)
            with document.blame(lambda: 1):
                check_version(fields if isinstance(fields, dict) else {})
            return msgspec.convert(fields, self._kind, str_keys=True)
        except json.JSONDecodeError as fault:
            raise document.fault(fault.lineno, f"not valid JSON: {fault.msg}") from None
        except (ValueError, RecursionError, msgspec.ValidationError) as fault:
            raise document.fault(1, f"damaged: {fault}") from None

    def write(self, record: T) -> None:
        fields = {"version": FORMAT_VERSION, **msgspec.structs.asdict(record)}
        files.write(self.path, msgspec.json.encode(fields) + b"\n")

    def _bytes(self) -> bytes:
        if self._secret:
            return secret_files.read_secret(self.path)
        with files.open_regular(self.path) as file:
            return files.read_bounded(file, self.path, _MAX_SIZE)
