"""Durations as people write them: `5`, `500ms`, `1h 30m`."""

import re

from netmesh.base.errors import UsageError

_SECONDS = {
    spelling: seconds
    for spellings, seconds in {
        "ns nsec": 1e-9,
        "us µs usec": 1e-6,
        "ms msec millis": 1e-3,
        "s sec secs second seconds": 1,
        "m min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86400,
        "w week weeks": 7 * 86400,
    }.items()
    for spelling in spellings.split()
}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,9})?"
_TERM = re.compile(rf"({_NUMBER})\s*([a-zµ]+)\s*")


def parse_duration(text: str, what: str) -> float:
    """Seconds. A number may lack its unit only when it stands alone: `1m30` is ambiguous."""
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled):
        return float(spelled)
    terms = _TERM.findall(spelled)
    if not terms or _TERM.sub("", spelled) or any(unit not in _SECONDS for _, unit in terms):
        raise UsageError(f"{what} must be a duration such as 500ms, 30s or 1h30m, not {text!r}")
    return sum(float(number) * _SECONDS[unit] for number, unit in terms)
