"""What every file format shares: decoding, the format version, and errors with a line.

These files hold secrets, so an error hides whatever looks like a key, even in the wrong field.
"""

import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from netmesh.base.errors import NetMeshError, UsageError

FORMAT_VERSION = 1

_KEY_LIKE = re.compile(r"[0-9a-fA-F]{24,}")


class Document:
    """The text of a file. `error` is the type that its faults are reported with."""

    def __init__(self, path: Path, data: bytes, error: type[NetMeshError]) -> None:
        self.path = path
        self._error = error
        try:
            self.text = data.decode("utf-8-sig")
        except UnicodeDecodeError as fault:
            # Audiences and subnet credentials begin with a small tag. An editor would ruin them.
            if data[:1] < b"\t":
                raise error(f"{path} is binary, not text; is it the wrong file?") from None
            line = data.count(b"\n", 0, fault.start) + 1
            raise self.fault(line, "not UTF-8 text; save the file as UTF-8") from None

    def fault(self, line: int, reason: str) -> NetMeshError:
        return self._error(f"{self.path}, line {line}: {_KEY_LIKE.sub('<hidden>', reason)}")

    def line_at(self, offset: int) -> int:
        return self.text.count("\n", 0, max(offset, 0)) + 1

    @contextmanager
    def blame(self, line: Callable[[], int]) -> Iterator[None]:
        """Turn a `UsageError` into a fault of this file. The line is sought only then."""
        try:
            yield
        except UsageError as error:
            raise self.fault(line(), str(error)) from None


def check_version(fields: dict[str, Any]) -> None:
    version = fields.get("version", FORMAT_VERSION)
    if type(version) is not int or version < 1:
        raise UsageError("version must be a positive whole number")
    if version > FORMAT_VERSION:
        raise UsageError(
            f"this file has format version {version}, and this net-mesh reads version "
            f"{FORMAT_VERSION}; upgrade net-mesh"
        )


def string(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise UsageError(f"{name} is missing" if value is None else f"{name} must be in quotes")
    return value


class TomlDocument(Document):
    def __init__(self, path: Path, data: bytes, error: type[NetMeshError]) -> None:
        super().__init__(path, data, error)
        try:
            self.fields = tomllib.loads(self.text)
        except (ValueError, RecursionError) as fault:
            # TOMLDecodeError has its line as an attribute only from Python 3.14.
            reason, _, place = str(fault).partition(" (at ")
            found = re.match(r"line (\d+)", place)
            line = int(found[1]) if found else self.line_at(len(self.text.rstrip()))
            raise self.fault(line, f"not valid TOML: {reason}") from None
        with self.blame(lambda: self.line_of("version")):
            check_version(self.fields)

    def line_of(self, *keys: str) -> int:
        """The line that defines a nested key, or 1 if none does."""
        # tomllib keeps no positions: find the shortest start of the file that has the key.
        lines = self.text.split("\n")
        for number, line in enumerate(lines, 1):
            if keys[-1] in line:
                with suppress(ValueError, LookupError, TypeError):
                    value = tomllib.loads("\n".join([*lines[:number], ""]))
                    for key in keys:
                        value = value[key]
                    return number
        return 1
