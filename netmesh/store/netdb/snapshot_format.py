"""The original's snapshot bytes. `v` is a LEB128 number, and `s(x)` is `v(len) x`.

    file     section of tasks, section of memories
    section  00 | 01 s(v(next seq) s(v(count) record...)) (00 | 01 v(last seq))
    task     v(id) v(id) s(title) completed v(created) v(updated)
    memory   v(id) v(id) s(content) v(n) s(tag)... s(source) v(created) v(updated) pinned

The format has no version and no checksum.
"""

from collections.abc import Callable, Iterator

from netmesh.store.netdb.records import MAX_TAGS, MAX_TEXT, STATUSES, Memory, Task, checked_tags
from netmesh.store.netdb.schema import Record
from netmesh.wire import leb128
from netmesh.wire.leb128 import Malformed, encode, sized

ABSENT, _PRESENT = b"\x00", b"\x01"
_MAX_SEQ = 2**62


def encode_task(task: Task) -> bytes:
    return b"".join(
        (
            encode(task.id) * 2,
            sized(task.title.encode()),
            encode(STATUSES.index(task.status)),
            encode(task.created_ns),
            encode(task.updated_ns),
        )
    )


def encode_memory(memory: Memory) -> bytes:
    return b"".join(
        (
            encode(memory.id) * 2,
            sized(memory.content.encode()),
            encode(len(memory.tags)),
            *(sized(tag.encode()) for tag in memory.tags),
            sized(memory.source.encode()),
            encode(memory.created_ns),
            encode(memory.updated_ns),
            encode(memory.pinned),
        )
    )


def framing(next_seq: int, count: int, size: int) -> tuple[bytes, bytes]:
    """What goes before and after `count` records of `size` bytes in all."""
    head = encode(next_seq) + encode(len(encode(count)) + size) + encode(count)
    last_seq = _PRESENT + encode(next_seq - 1) if next_seq else ABSENT
    return _PRESENT + encode(len(head) + size) + head, last_seq


class Reader(leb128.Reader):
    """Every fault is a `ValueError`."""

    next_seq = 0
    """Of the last section that was read to its end."""

    def section(self, record: Callable[[], Record]) -> Iterator[Record]:
        self.next_seq = 0
        if not self._flag():
            return
        outer_end = self._end()
        next_seq, end = self.number(), self._end()
        for _ in range(self.number()):
            yield record()
        if not self._offset == end == outer_end:
            raise Malformed(f"a section's length disagrees with its records at byte {self._offset}")
        # The original counts the first number for one origin, and the second for all.
        self.next_seq = max(next_seq, self.number() + 1 if self._flag() else 0)
        if self.next_seq > _MAX_SEQ:
            raise Malformed("a sequence number is impossibly large")

    def task(self) -> Task:
        return Task(self._id(), self._text(), STATUSES[self._flag()], self.number(), self.number())

    def memory(self) -> Memory:
        id, content = self._id(), self._text()
        start = self._offset
        tags = tuple([self._text() for _ in range(self._at_most(MAX_TAGS))])
        if self._offset - start > MAX_TEXT:
            checked_tags(tags)
        return Memory(id, content, tags, self._text(), self.number(), self.number(), self._flag())

    def _end(self) -> int:
        end = self.number() + self._offset
        if end > len(self._data):
            raise self._truncated()
        return end

    def _id(self) -> int:
        start, id = self._offset, self.number()
        middle, end = self._offset, 2 * self._offset - start
        if self._data[start:middle] == self._data[middle:end]:
            self._offset = end
        elif id != self.number():
            raise Malformed(f"a record has two different ids before byte {self._offset}")
        return id

    def _text(self) -> str:
        try:
            return self.take(self._at_most(MAX_TEXT)).decode()
        except UnicodeDecodeError:
            raise Malformed(f"the text before byte {self._offset} is not UTF-8") from None

    def _flag(self) -> bool:
        [byte] = self.take(1)
        if byte > 1:
            raise Malformed(f"byte {self._offset - 1} is neither 0 nor 1")
        return byte == 1

    def _at_most(self, limit: int) -> int:
        if (length := self.number()) > limit:
            raise Malformed(f"the length before byte {self._offset} is over the limit of {limit}")
        return length
