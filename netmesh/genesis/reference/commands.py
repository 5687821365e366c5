"""The core's command line, as a reference. The server runs none of it."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from netmesh.genesis.server.tool import Json

PROGRAM = "genesis-mesh"


def paths() -> list[str]:
    return list(_contexts())


def reference(path: str) -> Json | None:
    context = _contexts().get(path)
    if context is None:
        return None
    return {"command": context.command_path, "help": context.get_help()}


@cache
def _contexts() -> dict[str, Any]:
    from genesis_mesh.cli.main import cli

    root = cli.context_class(cli, info_name=PROGRAM, terminal_width=100, show_default=True)
    return {"/".join(each.command_path.split()[1:]): each for each in _leaves(root)}


def _leaves(context: Any) -> Iterator[Any]:
    if not hasattr(context.command, "commands"):
        yield context
    for name, command in sorted(getattr(context.command, "commands", {}).items()):
        yield from _leaves(command.context_class(command, parent=context, info_name=name))
