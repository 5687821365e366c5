"""Genesis trust on the mesh: enrollment, admission by certificate, and governed calls."""

from netmesh.genesis.extra import require_genesis

require_genesis()
