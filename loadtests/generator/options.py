"""The flags that shape the load, and the one that places the reports."""

import math
import tempfile
from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from netmesh.base.limits import MAX_MESSAGE

CHECK_ONLY = "--check-only"
"""Makes locust exit once it has checked the settings of the selected users."""


def positive(text: str) -> float:
    if not 0 < (number := float(text)) < math.inf:
        raise ArgumentTypeError(f"{text} is not a positive number")
    return number


def count(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text} is not a positive whole number")
    return int(text)


def sizes(text: str) -> list[int]:
    numbers = [count(part.strip()) for part in text.split(",")]
    if max(numbers) > MAX_MESSAGE:
        raise ArgumentTypeError(f"a message holds at most {MAX_MESSAGE} bytes")
    return numbers


def writable_directory(text: str) -> str:
    try:
        Path(text).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=text).close()
    except OSError as error:
        raise ArgumentTypeError(
            f"cannot write to {text}: {error.strerror}; choose a directory that this user can write"
        ) from None
    return text


class _Reports(Action):
    def __call__(self, _: ArgumentParser, options: Namespace, directory: Any, *__: Any) -> None:
        options.csv_prefix = str(Path(directory, "locust"))
        options.html_file = str(Path(directory, "locust.html"))


def add_sizes(parser: Any) -> None:
    parser.add_argument(
        "--sizes",
        type=sizes,
        default="64,16384,1048576",
        metavar="BYTES,...",
        help="The sizes of RpcUser's echoes. Default: %(default)s.",
    )


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("netmesh: the load")
    add_sizes(group)
    add = group.add_argument
    add("--service", metavar="NAME", help="The service to call. Default: the echo provider's.")
    add("--capability", metavar="[PROVIDER/]TOOL", help="What McpUser calls.")
    add(
        "--failover-to",
        metavar="PROVIDER/TOOL,...",
        help="Equivalents of --capability, over which McpUser's calls spread and fail over.",
    )
    add("--request", metavar="TEXT|@FILE", help="Send this and not random bytes. For a tool, JSON.")
    add("--expect", metavar="TEXT|@FILE", help="The whole reply to --request.")
    add("--expect-regex", metavar="PATTERN", help="What every reply to --request contains.")
    add(
        "--connections",
        type=count,
        default=1,
        metavar="N",
        help="Nodes, or `mcp serve` processes, that a worker's users share. Default: 1.",
    )
    add_pacing(group)


def add_pacing(group: Any) -> None:
    """The flags that every kind of user takes."""
    add = group.add_argument
    add("--pace", type=positive, metavar="N", help="Requests a second for each user, at most.")
    add(
        "--request-timeout",
        type=positive,
        default=10.0,
        metavar="SECONDS",
        help="A request that takes longer fails. Default: 10.",
    )
    add(
        "--reports",
        type=writable_directory,
        action=_Reports,
        metavar="DIR",
        help="Write the CSV and HTML reports here.",
    )
