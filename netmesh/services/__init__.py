"""Services that nodes offer each other. Each gets what it needs, never the node."""
