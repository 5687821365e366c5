"""Commands that describe the program itself."""

import json
from importlib.metadata import distribution
from typing import Annotated

from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import argument
from netmesh.cli.tree import COMPLETE_VARIABLE, PROGRAM, context_of

_DISTRIBUTION = "netmesh"
_SHELLS = ("bash", "zsh", "fish", "powershell")


def installed_version() -> str:
    return distribution(_DISTRIBUTION).version


def version() -> object:
    """Print the version, and the commit of an install from git."""
    origin = json.loads(distribution(_DISTRIBUTION).read_text("direct_url.json") or "{}")
    number = installed_version()
    return {
        "cli_version": number,
        "sdk_version": number,
        "git_revision": origin.get("vcs_info", {}).get("commit_id"),
    }


def completion(
    invocation: Invocation,
    shell: Annotated[str, argument("SHELL", f"One of {', '.join(_SHELLS)}.")],
) -> None:
    """Print a shell's completion script."""
    from typer._completion_shared import get_completion_script

    name = shell.strip().lower()
    if name not in _SHELLS:
        raise UsageError(f"SHELL must be one of {', '.join(_SHELLS)}, not {shell!r}")
    script = get_completion_script(prog_name=PROGRAM, complete_var=COMPLETE_VARIABLE, shell=name)
    invocation.output.write(script)


def man(invocation: Invocation) -> None:
    """Print the manual page, in troff."""
    from netmesh.cli.manual import manual_page

    invocation.output.write(manual_page(installed_version()))


def help_for(
    invocation: Invocation,
    words: Annotated[list[str] | None, argument("COMMAND...", "The words of a command.")] = None,
) -> None:
    """Print the help of a command."""
    invocation.output.write(context_of(words or []).get_help())
