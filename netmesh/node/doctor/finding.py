"""What one check found."""

from typing import Literal, NamedTuple

Verdict = Literal["ok", "warning", "problem", "skipped"]


class Finding(NamedTuple):
    check: str
    status: Verdict
    finding: str
    remedy: str | None = None
