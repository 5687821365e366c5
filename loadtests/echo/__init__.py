"""What the users call by default: two services and an MCP tool that return what they are sent."""

SERVICE = "echo"
STREAM_SERVICE = "echo-stream"
TOOL = "echo"
CONFIG = "config.toml"
