"""The wiring and lifetime of a node."""
