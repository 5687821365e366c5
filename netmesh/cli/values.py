"""Parsers of flag values that have no home in a lower layer."""

import re

from netmesh.base.errors import UsageError


def parse_unsigned(text: str, what: str, *, bits: int = 64) -> int:
    if not re.fullmatch(r"[0-9]{1,20}", text.strip()) or int(text) >= 2**bits:
        raise UsageError(f"{what} must be a whole number from 0 to {2**bits - 1}, not {text!r}")
    return int(text)
