"""Where a user's files are, unless a flag says otherwise."""

import os
from pathlib import Path

import platformdirs

from netmesh.base.errors import UsageError

_APP = "net-mesh"


def expand(path: str | Path) -> Path:
    """Expand `~`. Profiles and the settings of MCP hosts pass through no shell."""
    if path == "":
        raise UsageError("a path is empty; is a shell variable unset?")
    # Path.expanduser raises RuntimeError for `~name` with no such user; this leaves it alone.
    return Path(os.path.expanduser(path))  # noqa: PTH111


def config_file() -> Path:
    return platformdirs.user_config_path(_APP) / "config.toml"


def identity_file(operator_id: str) -> Path:
    return platformdirs.user_config_path(_APP) / "identities" / f"operator-{operator_id}.toml"


def state_dir(profile: str) -> Path:
    return platformdirs.user_data_path(_APP) / "nodes" / profile


def pin_store() -> Path:
    return platformdirs.user_data_path(_APP) / "mcp-pins.json"


def revocation_store() -> Path:
    return platformdirs.user_data_path(_APP) / "delegation-revocations.json"


def genesis_authority() -> Path:
    return platformdirs.user_data_path(_APP) / "genesis-authority"


def netdb() -> Path:
    return platformdirs.user_data_path(_APP) / "netdb"
