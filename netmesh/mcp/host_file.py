"""The JSON that MCP hosts write: with comments, trailing commas and `${...}` references."""

import io
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

from netmesh.base import paths
from netmesh.base.errors import UsageError, explain
from netmesh.base.secret_files import read_secret
from netmesh.store.documents import Document

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*+|/\*[\s\S]*?(?:\*/|\Z)")
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_REFERENCE = re.compile(r"\$\{([^${}]*+)\}")
_SHELL_STYLE = re.compile(r"([A-Za-z_]\w*)(?::-(.*))?", re.DOTALL)
_EDITOR_FOLDERS = (".vscode", ".cursor")


class Object(dict[str, Any]):
    """Remembers its repeated keys, of which JSON would silently keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, count in Counter(k for k, _ in pairs).items() if count > 1]


def parse(document: Document) -> object:
    text = _COMMENT.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), document.text)
    text = _LAST_COMMA.sub(lambda found: found[1] or " ", text)
    try:
        return json.loads(text, object_pairs_hook=Object)
    except json.JSONDecodeError as fault:
        raise document.fault(fault.lineno, f"not valid JSON: {fault.msg}") from None
    except (ValueError, RecursionError):
        raise document.fault(1, "a number is too long or the nesting too deep") from None


def has_literal_secret(text: str) -> bool:
    """Whether a value holds more than references, and a word such as `Bearer` before one."""
    return bool(text) and not re.fullmatch(r"(\w+ )?(\$\{[^${}]*\})+", text)


class References:
    """Relative paths start at the workspace: the file's folder, or the one above `.vscode`."""

    def __init__(self, file: Path) -> None:
        folder = file.absolute().parent
        self.workspace = folder.parent if folder.name in _EDITOR_FOLDERS else folder
        self.filled_in: list[str] = []
        """What has come from a variable or a secret file so far."""
        self._fixed = {
            "workspaceFolder": str(self.workspace),
            "workspaceRoot": str(self.workspace),
            "workspaceFolderBasename": self.workspace.name,
            "userHome": str(paths.expand("~")),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def expand(self, text: str) -> str:
        return _REFERENCE.sub(self._value, text)

    def path(self, text: str) -> Path:
        return self.workspace / paths.expand(self.expand(text))

    def _value(self, found: re.Match[str]) -> str:
        kind, _, name = found[1].partition(":")
        if found[1] in self._fixed:
            return self._fixed[found[1]]
        if kind == "env":
            if name not in os.environ:
                raise UsageError(f"the variable {name[:60]!r} is not set")
            return self._noted(os.environ[name])
        if kind == "file":
            return self._noted(secret_text(self.path(name)).strip())
        if kind in ("input", "command", "config"):
            raise UsageError(
                f"only an editor can fill in ${{{kind}:...}}; use ${{env:NAME}} or ${{file:PATH}}"
            )
        if not (shell := _SHELL_STYLE.fullmatch(found[1])):
            return found[0]
        if shell[1] in os.environ:
            return self._noted(os.environ[shell[1]])
        # One that is not set may be meant for the server's own shell.
        return found[0] if shell[2] is None else shell[2]

    def _noted(self, value: str) -> str:
        self.filled_in.append(value)
        return value


def secret_text(path: Path) -> str:
    if not str(path).isprintable():
        raise UsageError("a path holds a control character")
    try:
        return Document(path, read_secret(path), UsageError).text
    except OSError as error:
        raise UsageError(f"cannot read {path}: {explain(error)}") from None


def read_env_file(path: Path) -> dict[str, str]:
    from dotenv.parser import parse_stream

    variables = {}
    for binding in parse_stream(io.StringIO(secret_text(path), newline=None)):
        if binding.error or (binding.key and binding.value is None):
            raise UsageError(f"{path}, line {binding.original.line}: expected NAME=VALUE")
        if binding.key and binding.value is not None:
            if "\0" in binding.key + binding.value or "=" in binding.key:
                raise UsageError(f"{path}, line {binding.original.line}: not a valid variable")
            variables[binding.key] = binding.value
    return variables
