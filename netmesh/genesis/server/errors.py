"""Why a tool did not run. An error names fields and profiles, and never repeats a value."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from netmesh.base.errors import SdkError
from netmesh.base.text import printable

_MAX_NAME = 64
_MAX_LISTED = 30


class ToolError(SdkError):
    """`details`, such as `field`, reach the model beside the code and the message."""

    def __init__(self, code: str, message: str, **details: Any) -> None:
        super().__init__(message)
        self.code = code
        self.details = details

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": str(self), **self.details}


def invalid_argument(field: str, reason: str) -> ToolError:
    return ToolError("invalid_arguments", f"{field}: {reason}", field=field)


def invalid_record(field: str, reason: str) -> ToolError:
    return ToolError("invalid_record", f"{field}: {reason}", field=field)


def not_configured(key: str) -> ToolError:
    return ToolError("not_configured", f"this tool needs {key} in the server's config", key=key)


def dotted(path: Iterable[str | int]) -> str:
    """The name of a nested field, such as `body.roles.0`."""
    return ".".join(printable(str(part)[:_MAX_NAME]) for part in path if part != "")


def listed(names: Iterable[str]) -> str:
    return ", ".join(dotted([name]) for name in islice(names, _MAX_LISTED)) or "none"
