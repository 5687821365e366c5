"""Feeds the journal of `net-mesh up` with the node's log records and its daemons' stderr."""

import contextlib
import logging
import traceback
from collections.abc import AsyncIterator
from pathlib import Path

from netmesh.base.errors import NetMeshError
from netmesh.cli import logs
from netmesh.contracts.log_levels import LEVELS
from netmesh.mcp.upstream import server_log
from netmesh.services.journal import Journal


class _Recorder(logging.Handler):
    def __init__(self, journal: Journal) -> None:
        super().__init__()
        self._journal = journal

    def emit(self, record: logging.LogRecord) -> None:
        try:
            message = record.getMessage() + _where_raised(record)
        except (TypeError, ValueError):  # A handler's own code may log with the wrong arguments.
            self.handleError(record)
            return
        daemon, source = getattr(record, "daemon", None), getattr(record, "failure", None)
        self._journal.note(
            LEVELS[min(record.levelno // 10, len(LEVELS) - 1)], message, daemon=daemon
        )
        is_operations = record.name.startswith("netmesh.services.operations")
        if source or record.levelno >= (logging.WARNING if is_operations else logging.ERROR):
            source = source or record.name.removeprefix("netmesh.").removeprefix("services.")
            self._journal.fail(f"{source}:{daemon}" if daemon else source, message)


@contextlib.asynccontextmanager
async def keep_journal(directory: Path, node_id: int) -> AsyncIterator[Journal]:
    """The caller holds the directory's lock."""
    journal = Journal(node_id)

    def heard(daemon: str, lines: list[str]) -> None:
        journal.note("Info", *lines, daemon=daemon)

    with logs.copied_to(_Recorder(journal)), server_log.listening(heard):
        async with journal.kept_in(directory / "node" / "journal.db"):
            try:
                yield journal
            except Exception as error:
                is_ours = isinstance(error, NetMeshError | OSError)
                reason = f"the node is ending: {error if is_ours else type(error).__name__}"
                journal.note("Error", reason)
                journal.fail("node", reason)
                raise


def _where_raised(record: logging.LogRecord) -> str:
    """Not the exception's text, which may quote a caller's arguments or a secret."""
    kind, _, trace = record.exc_info or (None, None, None)
    places = [f" at {f.f_code.co_filename}:{line}" for f, line in traceback.walk_tb(trace)]
    return f": {kind.__name__}{''.join(places[-1:])}" if kind else ""
