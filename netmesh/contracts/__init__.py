"""Descriptions of tools. Nothing here does I/O."""
