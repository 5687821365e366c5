"""The command reference in Markdown, made from the same tree as the help.

`make docs` brings the page up to date.
"""

import re
from collections.abc import Iterator

from netmesh.cli.commands import COMMANDS
from netmesh.cli.manual import Entry, Record, entry_of, exit_codes, global_options

_OPENING = """\
# Command reference

Every command of `net-mesh`, as its `--help` describes it. [cli.md](cli.md) covers what they share:
profiles, output formats, timeouts and errors. In the examples, `$NAME` stands for a value of yours.

`make docs` writes this page."""
_SHARED_BY = 12
"""An option that this many commands describe in the same words is described once."""


def reference_page() -> str:
    entries = {words: entry_of(words) for words in COMMANDS}
    uses = [record for entry in entries.values() for record in entry.parameters]
    shared = [record for record in dict.fromkeys(uses) if uses.count(record) >= _SHARED_BY]
    families: dict[str, list[str]] = {}
    for words in COMMANDS:
        families.setdefault(words.split()[0], []).append(words)
    blocks = [
        _OPENING,
        ", ".join(f"[{family}](#{family})" for family in sorted(families)),
        "## Global options",
        _table("Option", global_options()),
        "## Shared options",
        "A command lists those of these that it takes.",
        _table("Option", shared),
        "## Exit codes",
        _table("Code", exit_codes()),
    ]
    for family, members in sorted(families.items()):
        blocks.append(f"## {family}")
        for words in members:
            blocks += [f"### {words}"] if words != family else []
            blocks += _command(entries[words], shared)
    return "\n\n".join(blocks) + "\n"


def _command(entry: Entry, shared: list[Record]) -> Iterator[str]:
    yield f"`{entry.usage}`"
    yield from map(_prose, entry.paragraphs)
    yield "\n".join(["```sh", *entry.examples, "```"])
    if own := [record for record in entry.parameters if record not in shared]:
        yield _table("Parameter", own)
    if names := [f"`{record[0].split()[0]}`" for record in entry.parameters if record in shared]:
        yield f"[Shared options](#shared-options): {', '.join(names)}."


def _table(heading: str, records: list[Record]) -> str:
    cells = ((f"`{term}`", _prose(meaning)) for term, meaning in records)
    rows = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in cells)
    return "\n".join([f"| {heading} | Meaning |", "|---|---|", *(f"| {row} |" for row in rows)])


def _prose(text: str) -> str:
    """Outside backticks, nothing is markup."""
    escaped = re.sub(r"(`[^`]*`)|[*<\\]", lambda found: found[1] or f"\\{found[0]}", text)
    return " ".join(escaped.split())


if __name__ == "__main__":
    print(reference_page(), end="")
