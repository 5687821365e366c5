"""`python -m genesismesh_mcp` runs the Genesis Mesh MCP server."""
