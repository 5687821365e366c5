"""Parsers of flag values that have no home in a lower layer."""

import math
import re

from netmesh.base.durations import parse_duration
from netmesh.base.errors import UsageError

_LONGEST_LIFE = 36_500 * 86_400


def parse_unsigned(text: str, what: str, *, bits: int = 64) -> int:
    if not re.fullmatch(r"[0-9]{1,20}", text.strip()) or int(text) >= 2**bits:
        raise UsageError(f"{what} must be a whole number from 0 to {2**bits - 1}, not {text!r}")
    return int(text)


def parse_count(text: str, what: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,11}", text.strip()):
        raise UsageError(f"{what} must be a whole number above 0")
    return int(text)


def parse_seconds(text: str, what: str) -> int:
    """A lifetime, rounded up to the whole seconds that credentials count in."""
    seconds = math.ceil(parse_duration(text, what))
    if seconds > _LONGEST_LIFE:
        raise UsageError(f"{what} must be at most 36500d")
    return seconds
