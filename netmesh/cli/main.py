"""The `net-mesh` entry point."""

import gc
import os
import signal
import sys
from contextlib import suppress

import typer

from netmesh.cli import failures, logs
from netmesh.cli.tree import COMPLETE_VARIABLE, PROGRAM, Group


def main() -> None:
    # SIGTERM unwinds as SIGINT does, so that half-written files are removed either way.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Imports and calls make many objects and few cycles, so frequent collections only cost time.
    gc.set_threshold(20_000)
    arguments = sys.argv[1:]
    try:
        code = _dispatch(arguments)
    except BaseException as error:
        described = failures.describe(error, arguments)
        if described is None:
            raise
        code, text = described
        if text and sys.stderr is not None:
            with suppress(OSError):
                print(logs.failure_line(text), file=sys.stderr)
        # Python flushes stdout as it exits, and would report a failed write a second time.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    gc.freeze()  # Spares the collections of the exit.
    sys.exit(code)


def _dispatch(arguments: list[str]) -> int:
    if instruction := os.environ.get(COMPLETE_VARIABLE):
        from typer._completion_classes import completion_init
        from typer.completion import shell_complete

        completion_init()
        return shell_complete(Group(), {}, PROGRAM, COMPLETE_VARIABLE, instruction)
    root = Group()
    try:
        with root.make_context(PROGRAM, list(arguments)) as ctx:
            root.invoke(ctx)
    except typer.Exit as done:
        return done.exit_code
    return 0
