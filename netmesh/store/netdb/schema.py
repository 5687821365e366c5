"""The tables, and how a record becomes a row.

Each kind of record has a table, an index of the labels that filters match exactly, and a trigram
index of its text. All three are ordered by `key`.
"""

import json
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from netmesh.store.netdb.records import Memory, Task

MIGRATIONS = (
    (
        "CREATE TABLE store (origin INTEGER)",
        "INSERT INTO store VALUES (NULL)",
        "CREATE TABLE sequences (name TEXT PRIMARY KEY, next INTEGER NOT NULL) WITHOUT ROWID",
        "INSERT INTO sequences VALUES ('tasks', 0), ('memories', 0)",
        """CREATE TABLE tasks (
            key INTEGER PRIMARY KEY, title TEXT NOT NULL, status TEXT NOT NULL,
            created INTEGER NOT NULL, updated INTEGER NOT NULL)""",
        """CREATE TABLE memories (
            key INTEGER PRIMARY KEY, content TEXT NOT NULL, tags TEXT NOT NULL,
            source TEXT NOT NULL, created INTEGER NOT NULL, updated INTEGER NOT NULL,
            pinned INTEGER NOT NULL)""",
        *(
            statement
            for name in ("tasks", "memories")
            for statement in (
                f"""CREATE TABLE {name}_labels (
                    label TEXT, key INTEGER, PRIMARY KEY (label, key)) WITHOUT ROWID""",
                f"""CREATE VIRTUAL TABLE {name}_text USING fts5 (
                    folded, tokenize = 'trigram case_sensitive 1', detail = none,
                    columnsize = 0)""",
                f"CREATE VIRTUAL TABLE {name}_trigrams USING fts5vocab ({name}_text, instance)",
            )
        ),
    ),
)

SHIFT = 2**63
"""SQLite's integers are signed. An id, a time or an origin is stored less this, keeping order."""

Record = TypeVar("Record", Task, Memory)
Row = tuple[Any, ...]


@dataclass(frozen=True)
class Model(Generic[Record]):
    table: str
    noun: str
    to_row: Callable[[Record], Row]
    """The key and the searchable text come first."""
    from_row: Callable[[Row], Record]
    labels: Callable[[Record], set[str]]


def folded(text: str) -> str:
    """The form in which text is searched."""
    text = unicodedata.normalize("NFC", text).casefold()
    # The tokenizer stops at a NUL and alters the other two. Capitals are free to stand for them.
    return text.replace("\0", "A").replace("\ufffe", "B").replace("\uffff", "C")


def indexed(text: str) -> str:
    """Padded with what no search holds, so that its last two characters begin trigrams too."""
    return folded(text) + "YY"


def tag_label(tag: str) -> str:
    return f"#{tag}"


def pin_label(pinned: bool) -> str:
    return "pinned" if pinned else "unpinned"


def _task_row(task: Task) -> Row:
    id, title, status, created, updated = task
    return id - SHIFT, title, status, created - SHIFT, updated - SHIFT


def _task(row: Row) -> Task:
    key, title, status, created, updated = row
    return Task(key + SHIFT, title, status, created + SHIFT, updated + SHIFT)


def _memory_row(memory: Memory) -> Row:
    id, content, tags, source, created, updated, pinned = memory
    return id - SHIFT, content, json.dumps(tags), source, created - SHIFT, updated - SHIFT, pinned


def _memory(row: Row) -> Memory:
    key, content, tags, source, created, updated, pinned = row
    times = created + SHIFT, updated + SHIFT
    return Memory(key + SHIFT, content, tuple(json.loads(tags)), source, *times, bool(pinned))


TASKS = Model[Task]("tasks", "task", _task_row, _task, lambda task: {task.status})
MEMORIES = Model[Memory](
    "memories",
    "memory",
    _memory_row,
    _memory,
    lambda memory: {pin_label(memory.pinned), *map(tag_label, memory.tags)},
)
