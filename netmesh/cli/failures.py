"""The one error mapper: what a failure prints on stderr, and its exit code."""

import re
from collections.abc import Sequence

from typer._click.exceptions import UsageError as ParserError

from netmesh.base.errors import ExitCode, NetMeshError, explain
from netmesh.base.text import printable
from netmesh.cli.output import OutputClosed

# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
OUTPUT_CLOSED = 141

# Three quarters of a key, so that one with a digit missing or mistyped at an end is caught too.
_KEY_LIKE = re.compile(r"[0-9a-fA-F]{48,}")
_TOKEN = re.compile(r"netmesh-join_(.+)", re.DOTALL)
# A quoted value shows its line breaks as escapes, whose letters are no part of the next word.
_WORD = re.compile(r"(?<!\\)[\w-]{6,}")


def describe(error: BaseException, arguments: Sequence[str]) -> tuple[int, str] | None:
    """The exit code and the text for stderr, or None if `error` is a bug."""
    match error:
        case BaseExceptionGroup():
            described = [describe(each, arguments) for each in error.exceptions]
            return described[0] if all(described) else None
        case KeyboardInterrupt():
            return INTERRUPTED, ""
        case OutputClosed() | BrokenPipeError():
            return OUTPUT_CLOSED, ""
        case ParserError():
            text = "error: " + _safe(" ".join(error.format_message().split()), arguments)
            if error.ctx is not None:
                text += f"\n\n{error.ctx.get_usage()}\nSee `{error.ctx.command_path} --help`."
            return ExitCode.USAGE, text
        case NetMeshError():
            code, message = error.exit_code, str(error)
        case OSError(filename=None):
            code, message = ExitCode.GENERIC, explain(error)
        case OSError():
            code, message = ExitCode.GENERIC, f"{error.filename}: {explain(error)}"
        case UnicodeEncodeError():
            code, message = ExitCode.USAGE, "an argument is not valid UTF-8"
        case _:
            return None
    return code, f"net-mesh: {_safe(message, arguments)}"


def _safe(message: str, arguments: Sequence[str]) -> str:
    """Hide whatever was typed and looks like a key: a secret can end up behind any flag."""
    typed = " ".join(arguments).lower()
    hidden = _KEY_LIKE.sub(lambda key: "<hidden>" if key[0].lower() in typed else key[0], message)
    return printable(_hide_tokens(hidden, arguments))


def _hide_tokens(message: str, arguments: Sequence[str]) -> str:
    """Hide join tokens, and each piece of one that was typed wrapped."""
    typed = " ".join(token[1] for each in arguments if (token := _TOKEN.search(each.lower())))

    def hide(word: re.Match[str]) -> str:
        return "<hidden>" if _TOKEN.search(text := word[0].lower()) or text in typed else word[0]

    return _WORD.sub(hide, message)
