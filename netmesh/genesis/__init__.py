"""The bridge to Genesis Mesh: its authority, its MCP server, and its trust on the mesh."""
