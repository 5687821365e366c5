"""The manual page, made from the same tree as the help."""

from collections.abc import Iterator
from inspect import cleandoc

from netmesh.base.errors import ExitCode
from netmesh.cli.commands import COMMANDS, GROUPS
from netmesh.cli.tree import PROGRAM, context_of, help_sections


def manual_page(version: str) -> str:
    root = context_of([])
    shared = help_sections(root.command, root)
    lines = [
        f'.TH NET\\-MESH 1 "" "{PROGRAM} {version}" "User Commands"',
        ".nh",
        ".ad l",
        ".SH NAME",
        _escape(f"{PROGRAM} - {GROUPS['']}"),
        ".SH SYNOPSIS",
        _escape(f"{PROGRAM} [OPTIONS] COMMAND [ARGS]..."),
        ".SH OPTIONS",
        *_definitions([*shared["Options"], *shared["Global options"]]),
        ".SH COMMANDS",
    ]
    for words in COMMANDS:
        lines += _command(words)
    codes = [(str(code.value), code.name.lower().replace("_", " ")) for code in ExitCode]
    return "\n".join([*lines, ".SH EXIT STATUS", *_definitions(codes)])


def _command(words: str) -> Iterator[str]:
    ctx = context_of(words.split())
    yield ".SS " + _escape(" ".join([ctx.command_path, *ctx.command.collect_usage_pieces(ctx)]))
    for paragraph in cleandoc(ctx.command.help or "").split("\n\n"):
        yield from (".PP", _escape(paragraph))
    sections = help_sections(ctx.command, ctx)
    yield from _definitions([*sections.get("Arguments", []), *sections.get("Options", [])])


def _definitions(records: list[tuple[str, str]]) -> Iterator[str]:
    for term, meaning in records:
        yield from (".TP", f"\\fB{_escape(term)}\\fR", _escape(meaning))


def _escape(text: str) -> str:
    # The leading \& stops a full stop or a quote from being read as a request.
    return "\\&" + " ".join(text.split()).replace("\\", "\\e").replace("-", "\\-")
