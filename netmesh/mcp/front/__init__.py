"""The MCP server that hosts talk to, over stdio or HTTP."""
