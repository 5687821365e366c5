"""The gateway through which browsers find and call tools."""
