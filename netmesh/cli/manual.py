"""The manual page, made from the same tree as the help."""

from collections.abc import Iterator
from inspect import cleandoc
from typing import NamedTuple

from netmesh.base.errors import ExitCode
from netmesh.cli.commands import COMMANDS, GROUPS
from netmesh.cli.examples import examples_of
from netmesh.cli.tree import PROGRAM, context_of, help_sections

Record = tuple[str, str]
"""A term and its meaning."""


class Entry(NamedTuple):
    """What there is to say about one command."""

    usage: str
    paragraphs: list[str]
    parameters: list[Record]
    examples: list[str]


def entry_of(words: str) -> Entry:
    ctx = context_of(words.split())
    sections = help_sections(ctx.command, ctx)
    return Entry(
        " ".join([ctx.command_path, *ctx.command.collect_usage_pieces(ctx)]),
        cleandoc(ctx.command.help or "").split("\n\n"),
        [*sections.get("Arguments", []), *sections.get("Options", [])],
        [f"{PROGRAM} {each}" for each in examples_of(words)],
    )


def global_options() -> list[Record]:
    root = context_of([])
    sections = help_sections(root.command, root)
    return [*sections["Options"], *sections["Global options"]]


def exit_codes() -> list[Record]:
    return [(str(code.value), code.name.lower().replace("_", " ")) for code in ExitCode]


def manual_page(version: str) -> str:
    lines = [
        f'.TH NET\\-MESH 1 "" "{PROGRAM} {version}" "User Commands"',
        ".nh",
        ".ad l",
        ".SH NAME",
        _escape(f"{PROGRAM} - {GROUPS['']}"),
        ".SH SYNOPSIS",
        _escape(f"{PROGRAM} [OPTIONS] COMMAND [ARGS]..."),
        ".SH OPTIONS",
        *_definitions(global_options()),
        ".SH COMMANDS",
    ]
    for words in COMMANDS:
        lines += _command(entry_of(words))
    return "\n".join([*lines, ".SH EXIT STATUS", *_definitions(exit_codes())])


def _command(entry: Entry) -> Iterator[str]:
    yield f".SS {_escape(entry.usage)}"
    for paragraph in entry.paragraphs:
        yield from (".PP", _escape(paragraph))
    for example in entry.examples:
        yield from (".IP", _escape(f"$ {example}").replace("'", "\\(aq"))
    yield from _definitions(entry.parameters)


def _definitions(records: list[tuple[str, str]]) -> Iterator[str]:
    for term, meaning in records:
        yield from (".TP", f"\\fB{_escape(term)}\\fR", _escape(meaning))


def _escape(text: str) -> str:
    # The leading \& stops a full stop or a quote from being read as a request.
    return "\\&" + " ".join(text.split()).replace("\\", "\\e").replace("-", "\\-")
