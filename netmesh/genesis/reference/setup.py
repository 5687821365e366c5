"""What this server runs on, and what it is allowed. No path and no secret appears here."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version

from netmesh.genesis.reference import source
from netmesh.genesis.server.check import CORE_VERSION
from netmesh.genesis.server.session import Session
from netmesh.genesis.server.tool import PROFILES, Json

_SECRETS_AND_PLACES = (
    "node_key_file",
    "executor_key_file",
    "invite_token",
    "workspace",
    "workflow_state_dir",
)
_LIMITS = ("timeout_seconds", "max_input_bytes", "max_output_bytes")


@cache
def compatibility() -> Json:
    digest = hashlib.sha256()
    for name, path in source.modules(source.CORE).items():
        digest.update(f"{name} {hashlib.sha256(path.read_bytes()).hexdigest()}\n".encode())
    return {
        "core_version": version("genesis-mesh"),
        "supported_core_version": CORE_VERSION,
        "core_source_sha256": digest.hexdigest(),
        "core_revision": None,
        "contract_digest": None,
        "note": "The core's package holds neither its revision nor its contract file. The digest "
        "of its installed Python source identifies it instead.",
        "netmesh_version": version("netmesh"),
        "mcp_sdk_version": version("mcp"),
        "python_version": platform.python_version(),
    }


def configuration(session: Session) -> Json:
    config = session.config
    return {
        "profiles": [profile for profile in PROFILES if profile in config.profiles],
        "disabled_profiles": [profile for profile in PROFILES if profile not in config.profiles],
        "signer_permissions": {
            signer: sorted(config.signer_permissions.get(signer, ()))
            for signer in config.signer_files
        },
        "authorities": {
            name: {
                "public_key": each.public_key,
                "root_public_key": each.root_public_key,
                "operator_key_id": each.operator_key_id,
                "allowed_tools": None if each.allowed_tools is None else sorted(each.allowed_tools),
            }
            for name, each in session.authorities.items()
        },
        "fleets": {name: list(members) for name, members in config.fleets.items()},
        "is_set": {key: getattr(config, key) is not None for key in _SECRETS_AND_PLACES},
        "limits": {key: getattr(config, key) for key in _LIMITS},
        "tool_list": config.tool_list,
    }
