"""Tools that take several steps."""

from netmesh.genesis.server.tool import Tool

TOOLS: tuple[Tool, ...] = ()
