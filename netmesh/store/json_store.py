"""The one reader and writer of the JSON stores.

A store is an object with a `version` and one list of records. Changes are made under a lock and
land atomically, so readers need no lock and concurrent writers lose nothing. Keys that this
version does not know are kept. A file that does not read as this store is never written.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

from netmesh.base import files, paths
from netmesh.base.errors import NetMeshError, UsageError
from netmesh.base.limits import MIB
from netmesh.store.documents import FORMAT_VERSION, Document, check_version

MAX_STORE = 16 * MIB

Record = dict[str, Any]


class JsonStore:
    """`normalise` returns the clean form of a record's known keys, or raises `UsageError`."""

    def __init__(
        self,
        path: str | Path,
        section: str,
        normalise: Callable[[Record], Record],
        error: type[NetMeshError],
    ) -> None:
        self.path = paths.expand(path)
        self._section = section
        self._normalise = normalise
        self._error = error

    def read(self) -> list[Record]:
        """The records. A missing file has none."""
        records: list[Record] = self._load()[self._section]
        return records

    @contextmanager
    def edit(self) -> Iterator[list[Record]]:
        """Yield the records, and save them if the block changed them."""
        self._load()  # A wrong path is refused before it gets a lock file.
        with files.lock(self.path):
            fields = self._load()
            before = deepcopy(fields[self._section])
            yield fields[self._section]
            if fields[self._section] != before:
                data = json.dumps(fields, indent=2, ensure_ascii=False).encode()
                if len(data) > MAX_STORE:
                    raise self._error(f"{self.path} is full: a store holds {MAX_STORE} bytes")
                files.write(self.path, data)

    def _load(self) -> Record:
        empty: Record = {"version": FORMAT_VERSION, self._section: []}
        try:
            with files.open_regular(self.path) as file:
                data = files.read_bounded(file, self.path, MAX_STORE)
        except FileNotFoundError:
            return empty
        document = Document(self.path, data, self._error)
        fields = empty | self._parse(document)
        for record in fields[self._section]:
            self._check(document, record)
        return fields

    def _parse(self, document: Document) -> Record:
        try:
            fields = json.loads(document.text)
        except json.JSONDecodeError as fault:
            raise document.fault(fault.lineno, f"not valid JSON: {fault.msg}") from None
        except (ValueError, RecursionError):
            raise document.fault(1, "a number is too long or the nesting too deep") from None
        not_this_store = f'expected an object whose "{self._section}" is a list of objects'
        if not isinstance(fields, dict):
            raise document.fault(1, not_this_store)
        with document.blame(lambda: _line_of_key(document, "version")):
            check_version(fields)
        records = fields.get(self._section, None if fields.keys() - {"version"} else [])
        if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
            raise document.fault(_line_of_key(document, self._section), not_this_store)
        return fields

    def _check(self, document: Document, record: Record) -> None:
        try:
            record.update(self._normalise(record))
        except UsageError as error:
            raise document.fault(_line_of_record(document, record), str(error)) from None


def _line_of_key(document: Document, key: str) -> int:
    return document.line_at(document.text.find(f'"{key}"'))


def _line_of_record(document: Document, record: Record) -> int:
    # The json module keeps no positions: find the object that decodes to this record.
    decoder = json.JSONDecoder()
    for brace in re.finditer(r'"(?:[^"\\]|\\.)*"|(\{)', document.text):
        if brace[1] and decoder.raw_decode(document.text, brace.start())[0] == record:
            return document.line_at(brace.start())
    return 1
