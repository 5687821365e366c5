"""What NetDB holds, and the checks on what callers put into it."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal, NamedTuple

from netmesh.base.errors import NetMeshError, UsageError
from netmesh.base.limits import MIB
from netmesh.wire.leb128 import MAX_NUMBER

MAX_TEXT = 16 * MIB
"""Bytes of UTF-8 in a title, a content or a source, and in all the tags of a memory."""
MAX_TAGS = 65_536
MAX_FILTER_TAGS = 64

TaskStatus = Literal["Pending", "Completed"]
STATUSES: tuple[TaskStatus, ...] = ("Pending", "Completed")


class Task(NamedTuple):
    id: int
    title: str
    status: TaskStatus
    created_ns: int
    updated_ns: int


class Memory(NamedTuple):
    id: int
    content: str
    tags: tuple[str, ...]
    source: str
    created_ns: int
    updated_ns: int
    pinned: bool


class Change(NamedTuple):
    """A write. `seq` counts the writes from 0, for tasks and for memories apart."""

    kind: str
    id: int
    seq: int


class UnknownRecord(NetMeshError, LookupError):
    """No task, or no memory, has the id."""


class RecordExists(UsageError):
    """A task has the id already."""


def checked_number(value: int, what: str) -> int:
    if type(value) is not int or not 0 <= value <= MAX_NUMBER:
        raise UsageError(f"{what} must be a whole number from 0 to {MAX_NUMBER}")
    return value


def checked_text(text: str, what: str) -> str:
    if not isinstance(text, str):
        raise UsageError(f"{what} must be a string, not {type(text).__name__}")
    try:
        if len(text) > MAX_TEXT or len(text.encode()) > MAX_TEXT:
            raise UsageError(f"{what} must be at most {MAX_TEXT // MIB} MiB")
    except UnicodeEncodeError:
        raise UsageError(f"{what} must be valid UTF-8") from None
    return text


def checked_tags(tags: Iterable[str], most: int = MAX_TAGS) -> tuple[str, ...]:
    if isinstance(tags, str):
        raise UsageError("tags must be a list of strings, not one string")
    checked = tuple(checked_text(tag, "a tag") for tag in islice(tags, most + 1))
    if len(checked) > most:
        raise UsageError(f"there must be at most {most} tags")
    checked_text("".join(checked), "the tags together")
    return checked
