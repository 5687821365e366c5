"""The Genesis Mesh MCP server: its config, its catalogue of tools, and their dispatch."""
