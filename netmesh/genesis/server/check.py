"""`--check`: whether the catalogue fits the installed core. It contacts no authority."""

from datetime import UTC, datetime, timedelta
from importlib.metadata import version

from netmesh.base.errors import NetMeshError
from netmesh.genesis.server import arguments, dispatch, listing
from netmesh.genesis.server.routes import ROUTES
from netmesh.genesis.server.session import Session
from netmesh.genesis.server.tool import Json

CORE_VERSION = "1.8.1"

PAGES = frozenset(
    f"GET {path}"
    for path in (
        *("/", "/api-reference", "/cli-reference", "/surfaces", "/swagger.json"),
        *("/atlas", "/connectome", "/dashboard", "/dashboard.json"),
        *("/favicon.ico", "/favicon.svg", "/static/<path:filename>"),
        *(f"/operator-console-static/{name}" for name in ("console.js", "logo.svg", "styles.css")),
    )
)
"""The routes that serve the authority's own web pages, and so are no tools."""


def require_core_version() -> None:
    if (installed := version("genesis-mesh")) != CORE_VERSION:
        raise NetMeshError(
            f"the tools are for genesis-mesh {CORE_VERSION}, and {installed} is installed; "
            f"run: pip install genesis-mesh=={CORE_VERSION}"
        )


def core_routes() -> dict[str, str]:
    """The endpoint of each operation, from an authority made in memory with throwaway keys."""
    from genesis_mesh import crypto, models
    from genesis_mesh.na_service.server import create_app

    root, authority, now = crypto.generate_keypair(), crypto.generate_keypair(), datetime.now(UTC)
    block = models.GenesisBlock(
        network_name="check",
        network_version="v1",
        root_public_key=root.public_key_b64,
        network_authority=models.NetworkAuthority(
            public_key=authority.public_key_b64, valid_from=now, valid_to=now + timedelta(days=1)
        ),
        policy_manifest=models.PolicyManifestRef(hash="sha256:none", url=None),
    )
    block.signatures.append(crypto.sign_model(block, root.private_key, "root"))
    app = create_app(genesis_block=block, na_private_key=authority.private_key, db_path=":memory:")
    app.extensions["genesis_mesh_na"].db.close()
    rules = {
        f"{method} {rule.rule}": rule.endpoint
        for rule in app.url_map.iter_rules()
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
    return {rule: endpoint for rule, endpoint in rules.items() if rule not in PAGES}


def check(session: Session) -> Json:
    ours = {route.rule for route in ROUTES}
    if different := sorted(ours ^ core_routes().keys()):
        raise NetMeshError(f"the core's routes differ from the tools': {', '.join(different)}")
    for tool in session.tools.values():
        arguments.validator_of(tool)
    listed = listing.definitions(session)
    return {
        "core_version": CORE_VERSION,
        "http_operations": len(ours),
        "tools": len(session.tools),
        "profiles": sorted(session.config.profiles),
        "enabled_tools": sum(not session.missing_profiles(each) for each in session.tools.values()),
        "listed_tools": len(listed),
        "list_bytes": len(dispatch.encode(listed)),
    }
