"""The check that every Genesis command makes before it imports the core."""

import sys

from netmesh.base.extras import require_extra

# The versions for which pyproject.toml installs the core. On any other, the extra is empty.
_OLDEST, _NEWEST = (3, 12), (3, 14)


def require_genesis() -> None:
    major, minor = sys.version_info[:2]
    advice = (
        ""
        if _OLDEST <= (major, minor) <= _NEWEST
        else f"it needs Python 3.12 to 3.14 and this is {major}.{minor}, so with one of those, "
    )
    require_extra("genesis", "genesis_mesh", "mcp", advice=advice)
