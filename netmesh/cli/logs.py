"""Diagnostics: one line on stderr for each record, with no control characters."""

import contextlib
import logging
import os
import sys
import time
from collections.abc import Iterator

from netmesh.base.errors import UsageError
from netmesh.base.text import printable
from netmesh.cli.output import to_json

TRACE = 5

_LEVELS = {
    "off": logging.CRITICAL + 1,
    "error": logging.ERROR,
    "warn": logging.WARNING,
    "warning": logging.WARNING,
    "info": logging.INFO,
    "debug": logging.DEBUG,
    "trace": TRACE,
}
_BY_VERBOSITY = (logging.WARNING, logging.INFO, logging.DEBUG, TRACE)
_SERVER = logging.getLogger("netmesh.server")


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        source = f"{record.name}: " if record.levelno < logging.INFO else ""
        lines = [f"net-mesh: {record.levelname.lower()}: {source}{record.getMessage()}"]
        if record.exc_info:
            # Indented, so that an exception's text cannot pass for a record of its own.
            lines += (f"  {line}" for line in self.formatException(record.exc_info).split("\n"))
        return "\n".join(map(printable, lines))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        second = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        entry = {
            "time": f"{second}.{int(record.msecs):03}Z",
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return to_json(entry)


def configure(*, quiet: bool, verbose: int, as_json: bool) -> None:
    """Apply the flags, then `NET_MESH_LOG`: `LEVEL` and `LOGGER=LEVEL`, separated by commas."""
    logging.addLevelName(TRACE, "TRACE")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if as_json else _TextFormatter())
    # On the root logger, so that warnings of libraries are escaped too. They never log below
    # warnings, because their debug output is not known to be free of secrets.
    logging.basicConfig(handlers=[handler], level=logging.ERROR if quiet else logging.WARNING)
    if as_json:
        logging.captureWarnings(True)
        # With a handler here, a wrapped server's stderr becomes records instead of passing through.
        _SERVER.addHandler(handler)
        _SERVER.propagate = False
        _SERVER.setLevel(logging.INFO)
    level = logging.ERROR if quiet else _BY_VERBOSITY[min(verbose, len(_BY_VERBOSITY) - 1)]
    levels = {"netmesh": level} | parse_filter(os.environ.get("NET_MESH_LOG", ""))
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)


@contextlib.contextmanager
def copied_to(copy: logging.Handler) -> Iterator[None]:
    """Give a handler the log from `info` up, or from lower if asked. Stderr shows what it did."""
    root = logging.getLogger()
    names = [n for n in list(root.manager.loggerDict) if n.partition(".")[0] == "netmesh"]
    loggers = {logging.getLogger(name) for name in ("netmesh", *names)} - {_SERVER}
    levels = {each.name: each.level for each in loggers if each.level}

    def was_shown(record: logging.LogRecord) -> bool:
        name = record.name
        while name and name not in levels and name != _SERVER.name:
            name = name.rpartition(".")[0]
        return record.levelname == "notice" or record.levelno >= levels.get(name, 0)

    with contextlib.ExitStack() as undo:
        for handler in root.handlers:
            handler.addFilter(was_shown)
            undo.callback(handler.removeFilter, was_shown)
        for name, level in levels.items():
            logging.getLogger(name).setLevel(min(level, logging.INFO))
            undo.callback(logging.getLogger(name).setLevel, level)
        root.addHandler(copy)
        undo.callback(root.removeHandler, copy)
        yield


def failure_line(text: str) -> str:
    """The last words of a command that failed, in the format of its log."""
    for handler in logging.getLogger().handlers:
        if isinstance(handler.formatter, _JsonFormatter):
            message = text.removeprefix("net-mesh: ")
            return handler.format(
                logging.LogRecord("netmesh", logging.ERROR, "", 0, message, (), None)
            )
    return text


def parse_filter(text: str) -> dict[str, int]:
    levels = {}
    for directive in filter(None, "".join(text.split()).lower().split(",")):
        name, _, level = directive.rpartition("=")
        if level not in _LEVELS:
            raise UsageError(f"NET_MESH_LOG: {level!r} is not one of {', '.join(_LEVELS)}")
        below = name.removeprefix("netmesh").strip(".")
        levels[f"netmesh.{below}" if below else "netmesh"] = _LEVELS[level]
    return levels
