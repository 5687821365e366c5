"""The bridge between MCP servers and hosts and the mesh."""
