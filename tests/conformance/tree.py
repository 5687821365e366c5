"""The original's command tree, read from its help, and what ours adds to it.

`make docs` runs this module, which rewrites the lists that end docs/differences.md.
"""

import re
import tempfile
import textwrap
from typing import NamedTuple

from netmesh.cli.commands import COMMANDS
from netmesh.cli.tree import context_of
from tests.conformance.sides import ROOT, isolated_original

PAGE = ROOT / "docs" / "differences.md"
HEADING = "## Added commands\n"


class Shape(NamedTuple):
    flags: dict[str, bool]
    """Whether each takes a value."""
    required: set[str]
    arguments: int


def original_tree(original, words=""):
    """The shape of each command below `words`."""
    page = original.run(*words.split(), "--help").out
    if listing := re.search(r"^Commands:\n((?:  .*\n)+)", page, re.M):
        names = [name for name in re.findall(r"^  (\S+)", listing[1], re.M) if name != "help"]
        below = (original_tree(original, f"{words} {name}".strip()) for name in names)
        return {command: shape for each in below for command, shape in each.items()}
    listed = re.findall(r"^ {2,6}(?:(-\w), )?(--[\w-]+)( \[?<)?", page, re.M)
    flags = {name: bool(value) for *names, value in listed for name in names if name}
    usage = re.search(r"^Usage: .*", page, re.M)[0]
    arguments = re.findall(r"^  [<\[][A-Z_]+[>\]]", page, re.M)
    return {words: Shape(flags, set(re.findall(r"--[\w-]+", usage)), len(arguments))}


def our_shape(words):
    parameters = context_of(words.split()).command.params
    options = [each for each in parameters if each.param_type_name == "option"]
    return Shape(
        {name: not (each.is_flag or each.count) for each in options for name in each.opts},
        {each.opts[0] for each in options if each.required},
        len(parameters) - len(options),
    )


def added_commands(tree):
    names = _listed(words for words in COMMANDS if words not in (*tree, "help"))
    lines = textwrap.fill(re.sub(r"(?<!,) ", "\0", names), 100, break_on_hyphens=False)
    return lines.replace("\0", " ")


def added_flags(tree):
    commands_of = {}
    for words in filter(tree.__contains__, COMMANDS):
        if added := our_shape(words).flags.keys() - tree[words].flags.keys() - {"--log-format"}:
            commands_of.setdefault(_listed(sorted(added)), []).append(words)
    rows = (f"| {_listed(commands)} | {flags} |" for flags, commands in commands_of.items())
    return "\n".join(["| On | Flags |", "|---|---|", *rows])


def _listed(names):
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        tree = original_tree(isolated_original(home))
    lists = f"\n{added_commands(tree)}\n\n## Added flags\n\n{added_flags(tree)}\n"
    PAGE.write_text(PAGE.read_text().partition(HEADING)[0] + HEADING + lists)
