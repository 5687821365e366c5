"""`net-mesh mcp config`: the entry that makes a host use the mesh."""

import sys
from pathlib import Path
from typing import Annotated

from netmesh.base import paths
from netmesh.base.errors import UsageError
from netmesh.cli.commands.mcp_serve import TokenFile
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import argument, flag, option
from netmesh.cli.output import notice, to_json

_VARIABLE = "NET_MESH_MCP_TOKEN"
_TOKEN_REFERENCES = {
    "claude-desktop": None,
    "claude-code": f"${{{_VARIABLE}}}",
    "cursor": f"${{env:{_VARIABLE}}}",
    "vscode": f"${{env:{_VARIABLE}}}",
}


def config(
    invocation: Invocation,
    arguments: Annotated[
        list[str] | None, argument("[-- ARGS...]", "Further arguments for `mcp serve`.")
    ] = None,
    host: Annotated[
        str, option("--host", "NAME", f"One of {', '.join(_TOKEN_REFERENCES)}.")
    ] = "claude-code",
    joined: Annotated[
        str | None, option("--joined", "DIR", "The state directory for `mcp serve` to run as.")
    ] = None,
    http: Annotated[
        str | None, option("--http", "ADDR", "Where the host reaches a running `mcp serve --http`.")
    ] = None,
    token_file: TokenFile = None,
    show_token: Annotated[
        bool, flag("--show-token", "Write the token itself, and not a reference to a variable.")
    ] = False,
) -> object:
    """Print the JSON that an MCP host needs in order to use the mesh."""
    if (host := host.strip().lower()) not in _TOKEN_REFERENCES:
        raise UsageError(f"--host must be one of {', '.join(_TOKEN_REFERENCES)}")
    if http is None:
        if token_file or show_token:
            raise UsageError("--token-file and --show-token need --http")
        entry = _stdio(invocation, joined, arguments or [])
    elif joined or arguments:
        raise UsageError("with --http, give `mcp serve` its own arguments when you start it")
    else:
        entry = _http(host, http, token_file, show_token)
    snippet = {"servers" if host == "vscode" else "mcpServers": {"net": entry}}
    if invocation.output.format in (None, "table", "text"):  # It is for pasting.
        invocation.output.write(to_json(snippet, indent=True))
        return None
    return snippet


def _stdio(invocation: Invocation, joined: str | None, more: list[str]) -> dict[str, object]:
    """Paths are absolute, since a host has neither this PATH nor this directory."""
    script = Path(sys.executable).with_name("net-mesh")
    command, *args = [str(script)] if script.exists() else [sys.executable, "-m", "netmesh"]
    args += ["mcp", "serve"]
    if file := invocation.config:
        args += ["--config", str(paths.expand(file).absolute())]
    if invocation.profile_name != "default":
        args += ["--profile", invocation.profile_name]
    if joined is not None:
        args += ["--joined", str(paths.expand(joined).absolute())]
    return {"type": "stdio", "command": command, "args": args + more}


def _http(host: str, text: str, token_file: str | None, show_token: bool) -> dict[str, object]:
    from netmesh.mcp.front import doorman

    if (token := _TOKEN_REFERENCES[host]) is None:
        raise UsageError(f"the file of {host} takes only stdio servers; leave out --http")
    address, file = doorman.parse_address(text), doorman.token_file(token_file)
    if address.is_wildcard or not address.port:
        raise UsageError("--http needs the name or address, and the port, that the host dials")
    if show_token:
        token = doorman.read_token(file)
    else:
        notice(f"give the host {_VARIABLE} with the contents of {file}, or pass --show-token")
    headers = {"Authorization": f"Bearer {token}"}
    return {"type": "http", "url": f"http://{address}{doorman.PATH}", "headers": headers}
