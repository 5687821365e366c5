"""What is sent, and how its reply is judged: an echo, or the caller's own request."""

import operator
import os
import re
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from netmesh import UsageError


class Message(NamedTuple):
    request: bytes
    is_right: Callable[[bytes], object]
    """True for a correct reply."""


def echoes(size: int) -> list[Message]:
    """Two, so that neither another user's reply nor the previous one passes. Both are text."""
    texts = (os.urandom(size // 2 + 1).hex().encode()[:size] for _ in range(2))
    return [Message(text, partial(operator.eq, text)) for text in texts]


def own_message(options: Namespace) -> Message | None:
    checks = sum(each is not None for each in (options.expect, options.expect_regex))
    if options.request is None:
        if checks:
            raise UsageError("--expect and --expect-regex describe the reply to a --request")
        return None
    if checks != 1:
        raise UsageError("every reply is checked, so --request needs --expect or --expect-regex")
    request = _content(options.request)
    if options.expect is not None:
        return Message(request, partial(operator.eq, _content(options.expect)))
    try:
        return Message(request, re.compile(os.fsencode(options.expect_regex)).search)
    except re.error as error:
        raise UsageError(f"--expect-regex is not a regular expression: {error}") from None


def _content(text: str) -> bytes:
    return Path(text[1:]).expanduser().read_bytes() if text.startswith("@") else os.fsencode(text)
