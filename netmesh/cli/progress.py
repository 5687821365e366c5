"""A progress bar on stderr, if that is a terminal."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(color: bool) -> Iterator[Callable[[int, int], None]]:
    """Yields a function that takes the bytes done and the total."""
    is_quiet = not logging.getLogger("netmesh").isEnabledFor(logging.WARNING)
    if is_quiet or sys.stderr is None or not sys.stderr.isatty():
        yield lambda *_: None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.BarColumn(),
        progress.DownloadColumn(binary_units=True),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, color_system="auto" if color else None),
        redirect_stdout=False,
        redirect_stderr=False,
    )

    def show(done: int, total: int) -> None:
        if not bar.task_ids:  # What was resumed must not count towards the rate.
            bar.add_task("", completed=done, total=total)
            bar.start()
        bar.update(bar.task_ids[0], completed=done)
        if done == total:
            bar.stop()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
