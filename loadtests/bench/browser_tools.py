"""The native tool that the browser benchmark calls."""

from netmesh import tool


@tool
async def pad(text: str, size: int) -> str:
    """Return the text, padded to a size."""
    return text.ljust(size, "x")
