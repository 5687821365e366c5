"""The levels of log rows."""

from netmesh.base.errors import UsageError

LEVELS = ("Trace", "Debug", "Info", "Warn", "Error")


def parse_level(text: str) -> str:
    level = text.strip().capitalize()
    level = "Warn" if level == "Warning" else level
    if level not in LEVELS:
        raise UsageError(f"a level is one of {', '.join(LEVELS).lower()}, not {text[:60]!r}")
    return level
