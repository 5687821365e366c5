"""Every tool that the server has. Gathering them imports nothing of the core."""

from collections.abc import Mapping
from functools import cache

from netmesh.genesis.server.tool import Tool


@cache
def tools() -> Mapping[str, Tool]:
    from netmesh.genesis import offline, workflows
    from netmesh.genesis.server.routes import ROUTES
    from netmesh.genesis.server.status import STATUS

    everything = (STATUS, *(route.tool() for route in ROUTES), *offline.TOOLS, *workflows.TOOLS)
    return {tool.name: tool for tool in everything}
