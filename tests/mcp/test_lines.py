import tracemalloc

from hypothesis import given
from hypothesis import strategies as st

from netmesh.mcp.lines import EDGE, LineSplitter, LongLine


@given(st.lists(st.lists(st.sampled_from(b"ab\n\r"), max_size=12).map(bytes)))
def test_lines_do_not_depend_on_how_the_bytes_arrive(chunks):
    splitter = LineSplitter(limit=5)
    lines = [line for chunk in chunks for line in splitter.feed(chunk)]
    whole = b"".join(chunks).split(b"\n")[:-1]
    assert [line if isinstance(line, bytes) else line.tail for line in lines] == whole
    assert [isinstance(line, LongLine) for line in lines] == [len(line) > 5 for line in whole]


def test_a_long_line_is_not_held_and_the_next_is_intact():
    splitter = LineSplitter(limit=100_000)
    chunk = b"x" * 65_536
    tracemalloc.start()
    splitter.feed(b"start")
    for _ in range(500):
        assert splitter.feed(chunk) == []
    long, short = splitter.feed(b"end\nnext\n")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 500_000
    assert long == (b"start".ljust(EDGE, b"x"), b"end".rjust(EDGE, b"x"))
    assert short == b"next"
