"""The rings behind `log tail`, read as the command reads them."""

import asyncio
import contextlib
import logging
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from netmesh.base.errors import SdkError, UsageError
from netmesh.base.log_marks import marks
from netmesh.cli.node_journal import keep_journal
from netmesh.contracts.daemons import daemon_id
from netmesh.services.journal import LOG_ROWS, MAX_TEXT, Journal, LogRow, Ring
from netmesh.services.tail_desk import TailDesk
from netmesh.store.journal_file import JournalFile

NODE = 7
log = logging.getLogger("netmesh.test")


def run(directory, scenario):
    """One run of a node. Returns what `scenario(journal, desk)` does."""

    async def main():
        async with keep_journal(directory, NODE) as journal:
            return await scenario(journal, TailDesk(journal, lambda: ["quiet"]))

    return asyncio.run(main())


async def shown(ring, count):
    async with asyncio.timeout(60):
        while ring.last < count:
            await ring.changes.next.wait()


def writing(*messages):
    async def scenario(journal, desk):
        before = journal.logs.last
        for message in messages:
            journal.note("Info", message)
        await shown(journal.logs, before + len(messages))
        return await desk.log_page(before)

    return scenario


def messages(page):
    return [row["message"] for row in page["rows"]]


def test_numbers_and_rows_go_on_in_the_next_run(tmp_path):
    first = run(tmp_path, writing("a", "b"))

    async def second(journal, desk):
        await writing("c")(journal, desk)
        return await desk.log_page(1, first["run"]), journal.failures.recent(9)

    page, failures = run(tmp_path, second)
    assert messages(page) == ["b", "the node has stopped", "c"]
    assert [row["seq"] for row in page["rows"]] == [2, 3, 4]
    assert (page["missed"], page["renumbered"], failures) == (0, False, [])


def test_rows_that_are_gone_are_counted_and_the_file_stays_bounded(tmp_path):
    for before in (0, LOG_ROWS + 11):
        page = run(tmp_path, writing(*map(str, range(LOG_ROWS + 10))))
        assert (page["missed"], page["rows"][0]["seq"]) == (10, before + 11)
        assert page["next"] < page["last"]
    with contextlib.closing(JournalFile(tmp_path / "node" / "journal.db")) as file:
        assert LOG_ROWS <= b"".join(file.load("logs")).count(b"\n") < 2 * LOG_ROWS


@pytest.mark.parametrize("knows_the_run", [True, False])
def test_a_reader_is_told_when_numbers_are_used_again(tmp_path, knows_the_run):
    first = run(tmp_path, writing("a", "b"))
    (tmp_path / "node" / "journal.db").unlink()
    news = ["c", "d", "e"] if knows_the_run else ["c"]

    async def second(journal, desk):
        await writing(*news)(journal, desk)
        return await desk.log_page(first["next"], first["run"] if knows_the_run else None)

    page = run(tmp_path, second)
    assert (page["renumbered"], messages(page)) == (True, news)


@pytest.mark.parametrize("fault", ["damaged", "newer"])
def test_a_file_that_cannot_be_used_is_left_alone_and_rows_still_show(tmp_path, fault):
    run(tmp_path, writing("a"))
    path = tmp_path / "node" / "journal.db"
    if fault == "damaged":
        path.write_bytes(b"not a database" * 100)
    else:
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA user_version = 99")
    before = path.read_bytes()

    async def scenario(journal, desk):
        await shown(journal.failures, 1)
        return await writing("b")(journal, desk), journal.failures.recent(9)

    page, [failure] = run(tmp_path, scenario)
    assert (messages(page), failure["source"], path.read_bytes()) == (["b"], "journal", before)


def test_filters(tmp_path):
    async def scenario(journal, desk):
        journal.note("Info", "plain")
        journal.note("Info", "said", daemon="tools")
        log.warning("crashed", extra=marks(daemon="tools", failure="daemon"))
        log.error("broken")
        await shown(journal.failures, 2)
        await shown(journal.logs, 4)
        for name in ("Tools", hex(daemon_id(NODE, "tools"))):
            assert messages(await desk.log_page(0, daemon=name)) == ["said", "crashed"]
        assert messages(await desk.log_page(0, min_level="warn")) == ["crashed", "broken"]
        assert messages(await desk.log_page(3, origin=NODE)) == ["broken"]
        quiet = await desk.log_page(0, daemon="quiet")
        assert (quiet["rows"], quiet["next"], quiet["missed"]) == ([], 4, 0)
        with pytest.raises(SdkError, match="no such daemon; it has quiet, tools"):
            await desk.log_page(0, daemon="typo")
        with pytest.raises(UsageError, match="only its own rows"):
            await desk.log_page(0, origin=8)
        return (await desk.failure_page(0))["rows"]

    found = [(row["source"], row["reason"]) for row in run(tmp_path, scenario)]
    assert found == [("daemon:tools", "crashed"), ("test", "broken")]


def test_a_waiting_reader_is_woken_by_any_thread(tmp_path):
    async def scenario(_, desk):
        waiting = asyncio.create_task(desk.log_page(0, wait=30))
        await asyncio.to_thread(log.warning, "from a handler")
        return await waiting

    assert messages(run(tmp_path, scenario)) == ["from a handler"]


def test_an_exceptions_text_stays_out_of_the_rows(tmp_path):
    async def scenario(journal, desk):
        try:
            raise KeyError("hunter2-hunter2")
        except KeyError:
            log.exception("the handler failed")
        return await desk.log_page(0, wait=30)

    [message] = messages(run(tmp_path, scenario))
    assert message.startswith(f"the handler failed: KeyError at {__file__}:")
    assert "hunter2" not in message


def test_what_ends_the_node_is_there_for_the_next_run(tmp_path):
    async def ending(*_):
        raise SdkError("it was cloned")

    with pytest.raises(SdkError):
        run(tmp_path, ending)
    [row] = run(tmp_path, lambda _, desk: desk.failure_page(0))["rows"]
    assert row["reason"] == "the node is ending: it was cloned"


def stored(text):
    async def main():
        journal = Journal(NODE)
        journal.note("Info", text)
        await journal.logs.publish(None)
        return journal.logs.rows[0].message

    return asyncio.run(main())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("use netmesh-join_AbCdEf0123456789-_x now", "use netmesh-join_<hidden> now"),
        ("Authorization: Bearer abc.def.ghi-jkl==", "Authorization: Bearer <hidden>"),
        ("postgres://app:s3cr@t@db:5432/x", "postgres://app:<hidden>@db:5432/x"),
        ("http://db:5432/x and bearer bonds", "http://db:5432/x and bearer bonds"),
    ],
)
def test_what_looks_like_a_credential_is_hidden(text, expected):
    assert stored(text) == expected


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.text(st.sampled_from("a\n\r\x1b\x9b\u2028\u202e\ud800é")), st.integers(1, 500))
def test_any_text_is_one_bounded_printable_line(text, times):
    message = stored(text * times)
    assert message.isprintable()
    assert len(message) <= MAX_TEXT


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(1, 5))))
def test_each_row_is_read_once_in_order_or_counted_as_missed(steps):
    async def main():
        ring, cursor, seen, missed = Ring("logs", LogRow, 8), 0, [], 0
        for written, most in [*steps, (0, 99)]:
            for _ in range(written):
                ring.add(LogRow(0, 0, "Info", None, NODE, ""))
            await ring.publish(None)
            rows, cursor, gone = ring.after(cursor, lambda _: True, most)
            seen, missed = [*seen, *(row.seq for row in rows)], missed + gone
        assert seen == sorted(set(seen))
        assert len(seen) + missed == cursor == sum(written for written, _ in steps)

    asyncio.run(main())
