"""Removes distributions that nothing imports, and metadata that nothing reads."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from importlib.metadata import distributions
from pathlib import Path


def remove_with_dependencies(unwanted: set[str]) -> None:
    needs = {_name(each.name): _names(each.requires or ()) for each in distributions()}
    kept: set[str] = set()
    # install.sh leaves the list of what was asked for.
    pending = _names(Path("/tmp/requirements.txt").read_text().splitlines())
    while pending:
        kept |= pending
        pending = {need for name in pending for need in needs.get(name, ())} - kept - unwanted
    if removed := needs.keys() - kept:
        pip = ["/opt/pip/bin/pip", "--python", sys.executable]
        subprocess.run([*pip, "uninstall", "--quiet", "--yes", *removed], check=True)


def trim_metadata(info: Path) -> None:
    """Drop the README, and a bill of materials unless there is compiled code for it to describe."""
    headers, _, _ = (info / "METADATA").read_bytes().partition(b"\n\n")
    (info / "METADATA").write_bytes(headers + b"\n")
    if (info / "sboms").exists() and "Root-Is-Purelib: true" in (info / "WHEEL").read_text():
        shutil.rmtree(info / "sboms")


def _names(requirements: Iterable[str]) -> set[str]:
    """Other markers than `extra` count as true, which at worst keeps too much."""
    return {_name(line) for line in requirements if not re.search(r";.*\bextra\b", line)}


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()
