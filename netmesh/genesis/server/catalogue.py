"""Every tool that the server has. Gathering them imports nothing of the core."""

from collections.abc import Mapping
from functools import cache

from netmesh.genesis.server.tool import Tool


@cache
def tools() -> Mapping[str, Tool]:
    from netmesh.genesis import offline, workflows

    return {tool.name: tool for tool in (*offline.TOOLS, *workflows.TOOLS)}
