"""Tools that need no authority."""

from netmesh.genesis.server.tool import Tool

TOOLS: tuple[Tool, ...] = ()
