"""First boot, and the checks of every later one.

Keys are made only where there are none and no database either. The root key and the operator's key
leave through the bootstrap directory and are never written to the state directory.
"""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from genesis_mesh import strict_json
from genesis_mesh.crypto import sign_model, verify_model_signature
from genesis_mesh.models import GenesisBlock, NetworkAuthority, PolicyManifestRef
from msgspec.structs import replace
from nacl.signing import SigningKey

from netmesh.base import files
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity
from netmesh.genesis import key_files
from netmesh.genesis.authority.core import Core
from netmesh.genesis.authority.state import Manifest, Operator, State, pretty, read_text, write_new
from netmesh.genesis.authority.tls import make_certificate

OPERATOR_ID = "operator"
_KEY_LIFETIME = timedelta(days=3650)
_PATIENCE = 120.0


@dataclass(frozen=True)
class Setup:
    """What first boot needs: `out` to make keys, or `genesis` and `key` from a ceremony."""

    url: str
    out: Path | None = None
    network: str | None = None
    hosts: tuple[str, ...] = ()
    """Names for the certificate, besides the URL's and loopback."""
    serves_own_certificate: bool = True
    genesis: Path | None = None
    key: Path | None = None
    key_id: str | None = None
    operators: Mapping[str, Operator] = field(default_factory=dict)

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""


def prepare(core: Core, setup: Setup) -> bool:
    """Leave the authority able to start, or say why not. Returns whether this was first boot."""
    state = core.state
    if state.manifest.exists() and (manifest := state.read()).has_database:
        _check_restart(state, setup, manifest)
        _adopt(core, setup)
        return False
    if not state.manifest.exists():
        _check_first_boot(core, setup)
    with files.lock(state.manifest, _PATIENCE):
        is_first = not state.manifest.exists()
        if is_first:
            _create(state, setup)
        manifest = state.read()
        if not (core.database_url or manifest.has_database):
            state.sqlite.touch(files.PRIVATE)  # It will hold invitations.
        core.rehearse(manifest)
        state.write(replace(manifest, has_database=True))
    return is_first


def read_genesis(path: Path) -> Any:
    text = read_text(path)
    try:
        block = GenesisBlock(**strict_json.loads(text))
        is_signed = block.signatures and all(
            verify_model_signature(block, each, block.root_public_key) for each in block.signatures
        )
    except (ValueError, TypeError):
        raise UsageError(f"{path} is not a genesis block") from None
    if not is_signed:
        raise UsageError(f"{path} is not signed by its root key; see `genesis-mesh genesis sign`")
    return block


def _check_restart(state: State, setup: Setup, manifest: Manifest) -> None:
    block = read_genesis(state.genesis)
    key_files.read_private(state.key)
    if setup.network not in (None, block.network_name):
        raise UsageError(f"{state.path} belongs to the network {block.network_name}")
    if setup.genesis and read_genesis(setup.genesis) != block:
        raise UsageError(f"{state.path} was set up with another genesis block")
    for name, operator in setup.operators.items():
        if manifest.operators.get(name, operator).public_key != operator.public_key:
            raise UsageError(f"the operator {name} has another key; give this one a new id")


def _adopt(core: Core, setup: Setup) -> None:
    """Record new operators, and a key that a succession has handed over to, if the core agrees."""
    state, manifest = core.state, core.state.read()
    wanted = replace(manifest, operators={**manifest.operators, **setup.operators})
    if setup.key:
        wanted = replace(wanted, key_id=setup.key_id or manifest.key_id)
        key = key_files.read_private(setup.key)
        if not core.rehearse(wanted, setup.key):
            raise UsageError(f"{setup.key} may not sign now; see the authority's /na/key-history")
        if key.seed != key_files.read_private(state.key).seed:
            files.write(state.key, key_files.private_file(key))
    else:
        core.rehearse(wanted)
    if wanted != manifest:
        with files.lock(state.manifest, _PATIENCE):
            state.write(replace(wanted, operators={**state.read().operators, **wanted.operators}))


def _check_first_boot(core: Core, setup: Setup) -> None:
    state = core.state
    if not (setup.genesis if setup.key else setup.out):
        raise UsageError(
            f"{state.path} holds no authority; to make one, add --bootstrap-out DIR, "
            "or --genesis and --authority-key from a ceremony"
        )
    if not core.is_database_empty() and not state.manifest.exists():
        raise UsageError(
            f"{core.database_name} belongs to an authority whose keys are not in {state.path}; "
            "check --state-dir, or run `net-mesh genesis authority restore`"
        )
    if setup.out:
        out, kept = (Path(os.path.realpath(each)) for each in (setup.out, state.path))
        if out.is_relative_to(kept) or kept.is_relative_to(out):
            raise UsageError("--bootstrap-out and --state-dir must be apart, neither in the other")


def _create(state: State, setup: Setup) -> None:
    ca, certificate = make_certificate([setup.host, *setup.hosts])
    operators, handed = dict(setup.operators), {}
    if setup.genesis and setup.key:
        block, key = read_genesis(setup.genesis), key_files.read_private(setup.key)
        _check_ceremony(setup, block, key)
    else:
        root, key = Identity.generate(), Identity.generate()
        block = _new_block(setup.network or f"net-{root.entity_id[:4].hex()}", root, key)
        handed["root.key"] = key_files.private_file(root)
    if setup.out and OPERATOR_ID not in operators:
        operator = Identity.generate()
        operators[OPERATOR_ID] = Operator("privileged", key_files.encode(operator.entity_id))
        handed["operator.key"] = key_files.private_file(operator)
    signed = pretty(block.model_dump(mode="json"))
    writes = {}
    if setup.out:
        root_key = key_files.decode(block.root_public_key, "the root key")
        handed |= {
            "mcp.json": pretty(_mcp_config(setup, block, "operator.key" in handed)),
            "root.pub": key_files.public_file(root_key),
            "genesis.json": signed,
            "ca.pem": ca,
        }
        writes = {setup.out / name: data for name, data in handed.items()}
    manifest = Manifest(setup.key_id or "na-1", operators)
    contents = signed, key_files.private_file(key), certificate, ca, pretty(manifest)
    writes |= dict(zip(state.files, contents, strict=True))
    write_new(writes)


def _check_ceremony(setup: Setup, block: Any, key: Identity) -> None:
    public = key_files.encode(key.entity_id)
    if public == block.root_public_key:
        raise UsageError(f"{setup.key} is the root key, which must stay offline")
    if public != block.network_authority.public_key:
        raise UsageError(f"{setup.key} is not the authority key that {setup.genesis} names")
    if setup.network not in (None, block.network_name):
        raise UsageError(f"{setup.genesis} is for the network {block.network_name}")
    if not (setup.operators or setup.out):
        raise UsageError(
            "nobody could administer this authority; add --operator or --bootstrap-out"
        )


def _new_block(network: str, root: Identity, key: Identity) -> Any:
    now = datetime.now(UTC)
    block = GenesisBlock(
        network_name=network,
        network_version="v1",
        root_public_key=key_files.encode(root.entity_id),
        network_authority=NetworkAuthority(
            public_key=key_files.encode(key.entity_id), valid_from=now, valid_to=now + _KEY_LIFETIME
        ),
        # No manifest exists yet, so this is the hash of nothing.
        policy_manifest=PolicyManifestRef(hash=f"sha256:{hashlib.sha256().hexdigest()}", url=None),
    )
    block.signatures.append(sign_model(block, SigningKey(root.seed), "root"))
    return block


def _mcp_config(setup: Setup, block: Any, has_operator: bool) -> dict[str, object]:
    config: dict[str, object] = {
        "authority_url": setup.url,
        "authority_public_key": block.network_authority.public_key,
        "root_public_key": block.root_public_key,
        "profiles": ["read", "verify", *(["operator", "write"] if has_operator else [])],
    }
    if has_operator:
        config |= {"operator_key_file": "operator.key", "operator_key_id": OPERATOR_ID}
    if setup.url.startswith("http://"):
        config["allow_http_loopback"] = True
    elif setup.serves_own_certificate:
        config["ca_file"] = "ca.pem"
    return config
