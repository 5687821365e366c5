"""What a running server holds, and what one call of a tool may take from it.

Keys are read once, at the start. A tool reaches a key or an authority only through its `Call`,
which applies the profiles and the allowlists.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from netmesh.base.errors import UsageError, explain
from netmesh.base.secret_files import read_secret
from netmesh.genesis.client import AuthorityClient, Operator, Reply, public_key, trusting
from netmesh.genesis.key_files import encode, read_private
from netmesh.genesis.server import catalogue
from netmesh.genesis.server.config import DEFAULT, AuthorityConfig, Config, key_of
from netmesh.genesis.server.errors import ToolError, dotted, invalid_argument, not_configured
from netmesh.genesis.server.handles import Handles, is_handle
from netmesh.genesis.server.tool import Json, Tool
from netmesh.store.identity_file import load_identity

if TYPE_CHECKING:
    from nacl.signing import SigningKey


class Session:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.handles = Handles()
        self.authorities = config.all_authorities()
        self.invite_token = config.invite_token.get_secret_value() if config.invite_token else None
        self._seeds = {key: _read(key, path) for key, path in self._key_files().items() if path}
        self._keys: dict[str, SigningKey] = {}
        self._secrets = [
            *(encode(seed).rstrip("=") for seed in self._seeds.values()),
            *(seed.hex() for seed in self._seeds.values()),
            *filter(None, [self.invite_token]),
        ]
        self.clients = {name: self._client(name, each) for name, each in self.authorities.items()}
        if config.workspace and not config.workspace.is_dir():
            raise UsageError(f"workspace: {config.workspace} is not a directory")
        self._check_allowlists()

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        """The whole catalogue, whatever the profiles."""
        return catalogue.tools()

    def missing_profiles(self, tool: Tool) -> list[str]:
        return sorted(tool.profiles - self.config.profiles)

    def key(self, config_key: str) -> "SigningKey":
        from nacl.signing import SigningKey

        if config_key not in self._seeds:
            raise not_configured(config_key)
        if config_key not in self._keys:
            self._keys[config_key] = SigningKey(self._seeds[config_key])
        return self._keys[config_key]

    def public_keys(self) -> dict[str, str]:
        """The public half of each key, by its config key."""
        return {name: public_key(self.key(name)) for name in self._seeds}

    def holds_secret(self, text: str) -> bool:
        return any(secret in text for secret in self._secrets)

    def close(self) -> None:
        for client in self.clients.values():
            client.close()

    def _key_files(self) -> dict[str, Path | None]:
        return {
            "node_key_file": self.config.node_key_file,
            "executor_key_file": self.config.executor_key_file,
            **{f"signer_files.{name}": path for name, path in self.config.signer_files.items()},
            **{
                key_of(name, "operator_key_file"): authority.operator_key_file
                for name, authority in self.authorities.items()
            },
        }

    def _client(self, name: str, authority: AuthorityConfig) -> AuthorityClient:
        if authority.ca_file:
            _check_ca(key_of(name, "ca_file"), authority.ca_file)
        return AuthorityClient(
            authority.url,
            audience=authority.public_key,
            ca_file=authority.ca_file,
            allow_http_loopback=self.config.allow_http_loopback,
            timeout=self.config.timeout_seconds,
            max_reply_bytes=self.config.max_output_bytes,
        )

    def _check_allowlists(self) -> None:
        for signer, names in self.config.signer_permissions.items():
            for name in sorted(names):
                if name not in self.tools or "sign" not in self.tools[name].profiles:
                    raise UsageError(
                        f"signer_permissions.{signer}: {dotted([name])} is not the exact name of "
                        "a tool that signs; there are no wildcards"
                    )
        for authority, settings in self.authorities.items():
            for name in sorted(settings.allowed_tools or ()):
                if name not in self.tools:
                    raise UsageError(
                        f"{key_of(authority, 'allowed_tools')}: {dotted([name])} is not the exact "
                        "name of a tool; there are no wildcards"
                    )


def _check_ca(key: str, path: Path) -> None:
    if not path.is_file():
        raise UsageError(f"{key}: {path} is not a file")
    try:
        trusting(path)
    except UsageError as error:
        raise UsageError(f"{key}: {error}") from None


def _read(key: str, path: Path) -> bytes:
    try:
        if key == "node_key_file" and b"seed_hex" in read_secret(path):
            return load_identity(path).seed
        return read_private(path).seed
    except OSError as error:
        # The path is left out: it may be the key itself, pasted in the wrong place.
        raise UsageError(f"{key}: cannot read the file: {explain(error)}") from None
    except UsageError as error:
        raise UsageError(f"{key}: {error}") from None


@dataclass(frozen=True)
class Authority:
    """A configured authority, as one call may use it."""

    name: str
    config: AuthorityConfig
    client: AuthorityClient
    _call: "Call"

    def operator(self) -> Operator:
        self._call.require("operator")
        key = self._call.session.key(key_of(self.name, "operator_key_file"))
        return Operator(self.config.operator_key_id or "", key)

    def pinned(self, field: Literal["public_key", "root_public_key"]) -> str:
        key: str | None = getattr(self.config, field)
        if key is None:
            raise not_configured(key_of(self.name, field))
        return key

    def get(self, path: str, **query: Any) -> Reply:
        return self.client.request("GET", path, query=query)

    def admin(
        self, method: str, path: str, *, query: Json | None = None, body: Json | None = None
    ) -> Reply:
        """A request signed with this authority's operator key."""
        return self.client.request(method, path, query=query, body=body, operator=self.operator())


@dataclass(frozen=True)
class Call:
    session: Session
    tool: Tool
    arguments: Json
    """With handles resolved, and valid under the tool's schema."""
    given: Json
    """As the model wrote them."""

    @property
    def config(self) -> Config:
        return self.session.config

    def require(self, profile: str) -> None:
        if profile not in self.tool.profiles:
            raise AssertionError(f"{self.tool.name} does not declare the {profile} profile")

    def signer(self, field: str = "signer_ref") -> "SigningKey":
        """The key that an argument names, if its allowlist has this tool."""
        self.require("sign")
        signer = self.arguments[field]
        if self.tool.name not in self.config.signer_permissions.get(signer, ()):
            raise ToolError(
                "signer_not_authorized",
                f"{field}: that signer's list in signer_permissions must name {self.tool.name}",
                field=field,
                signers=sorted(
                    name
                    for name, tools in self.config.signer_permissions.items()
                    if self.tool.name in tools
                ),
            )
        return self.session.key(f"signer_files.{signer}")

    def node_key(self) -> "SigningKey":
        self.require("node")
        return self.session.key("node_key_file")

    def executor_key(self) -> "SigningKey":
        self.require("node")
        return self.session.key("executor_key_file")

    def invite_token(self, authority: Authority) -> str:
        """The token of the `invitation`, or else the config's. Only its issuer may be sent one."""
        self.require("node")
        if "invitation" not in self.arguments:
            if authority.name != DEFAULT:
                reason = "is required, because the config's invite_token is for authority_url"
                raise invalid_argument("invitation", reason)
            if not self.session.invite_token:
                raise not_configured("invite_token")
            return self.session.invite_token
        handle = self.given["invitation"]
        origin = self.session.handles.origin_of(handle) if is_handle(handle) else None
        if origin != authority.client.origin or "token_id" not in self.arguments["invitation"]:
            reason = "must be the handle of a result of na_admin_create_invite at this authority"
            raise invalid_argument("invitation", reason)
        return str(self.arguments["invitation"]["token_id"])

    def authority(self, name: str | None = None, field: str = "authority") -> Authority:
        """The authority that the argument `field` named; by default, that of `authority_url`."""
        name, known = name or DEFAULT, self.session.authorities
        if name == DEFAULT and not known:
            raise not_configured("authority_url")
        if name not in known:
            raise invalid_argument(field, f"must name a configured authority: {', '.join(known)}")
        allowed = known[name].allowed_tools
        if allowed is not None and self.tool.name not in allowed:
            message = f"{key_of(name, 'allowed_tools')} does not name {self.tool.name}"
            raise ToolError("authority_not_authorized", message, field=field)
        return Authority(name, known[name], self.session.clients[name], self)

    def fleet(self, name: str, field: str = "fleet") -> list[Authority]:
        if name not in self.config.fleets:
            known = ", ".join(self.config.fleets) or "there is none"
            raise invalid_argument(field, f"must name one of the config's fleets: {known}")
        return [self.authority(member, field) for member in self.config.fleets[name]]
