"""Talking to one MCP server: a child process or an HTTP endpoint, of either era."""
