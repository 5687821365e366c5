"""A snapshot of tasks and memories, in which each rare property has ten records at any size."""

import random
from pathlib import Path

from netmesh.store.netdb.records import Memory, Task
from netmesh.store.netdb.snapshot_format import encode_memory, encode_task, framing

MATCHES = 10
RARE_WORD, RARE_PAIR, RARE_TAG, COMMON_TAG = "kestrel", "q7", "incident", "team"
_WORDS = (
    *("review", "deploy", "invoice", "relay", "rotate", "keys", "backup", "stream", "release"),
    *("customer", "migrate", "index", "report", "budget", "estimate", "the", "for", "cluster"),
)
"""They share most of the rare word's trigrams, as real text would."""


def write_snapshot(path: Path, each: int) -> None:
    """`each` tasks and as many memories, with random 64-bit ids and in no order."""
    chance = random.Random(each)
    tasks, memories = bytearray(), bytearray()
    for number in range(each):
        id, rare, now = chance.getrandbits(64), number < MATCHES, 1_800_000_000 * 10**9 + number
        text = " ".join(chance.choices(_WORDS, k=3))
        text += f" {RARE_WORD} {RARE_PAIR}" if rare else f" {number}"
        tags = (COMMON_TAG, RARE_TAG if rare else f"topic-{number % 1000}")
        tasks += encode_task(Task(id, text, "Pending" if rare else "Completed", now, now))
        memories += encode_memory(Memory(id, text, tags, "bench", now, now, rare))
    with path.open("wb") as file:
        for records in (tasks, memories):
            head, tail = framing(each, each, len(records))
            file.writelines((head, records, tail))
