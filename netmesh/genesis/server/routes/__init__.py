"""The authority's HTTP operations. The core publishes no request schemas, so these are ours."""

from netmesh.genesis.server.routes import decisions, evidence, membership, recognition
from netmesh.genesis.server.routes.route import Route

ROUTES: tuple[Route, ...] = (
    *membership.ROUTES,
    *recognition.ROUTES,
    *decisions.ROUTES,
    *evidence.ROUTES,
)
