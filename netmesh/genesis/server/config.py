"""The server's config file. A fault names its key, and never repeats a value."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from netmesh.base import files, paths
from netmesh.base.errors import UsageError, explain
from netmesh.base.limits import KIB, MIB
from netmesh.genesis.client import check_origin
from netmesh.genesis.key_files import decode, encode
from netmesh.genesis.server.errors import dotted
from netmesh.genesis.server.tool import Profile
from netmesh.store.documents import Document

MAX_CONFIG = 64 * KIB
MAX_FLEET = 16
_MIN_TOKEN = 8
DEFAULT = "default"
"""The name of the authority that the top-level keys describe."""


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    directory: Path = info.context or Path.cwd()
    if "\0" in str(path):
        raise UsageError("not a path")
    return directory / paths.expand(path)


def _unwrapped(token: SecretStr) -> SecretStr:
    text = "".join(token.get_secret_value().split())
    # Results are searched for it, and a shorter text would be found in them by chance.
    if len(text) < _MIN_TOKEN:
        raise UsageError("too short to be the token_id of an invitation")
    return SecretStr(text)


Location = Annotated[Path, AfterValidator(_beside_config)]
PublicKey = Annotated[str, AfterValidator(lambda text: encode(decode(text, "it")))]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$")]
KeyId = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[ -~]{1,256}$")]
Size = Annotated[int, Field(ge=KIB, le=64 * MIB, strict=True)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class AuthorityConfig(_Section):
    url: str
    public_key: PublicKey | None = None
    root_public_key: PublicKey | None = None
    ca_file: Location | None = None
    operator_key_file: Location | None = None
    operator_key_id: KeyId | None = None
    allowed_tools: frozenset[str] | None = None
    """The tools that may use this authority. Without it, all may."""


class Config(_Section):
    authority_url: str | None = None
    authority_public_key: PublicKey | None = None
    root_public_key: PublicKey | None = None
    ca_file: Location | None = None
    allow_http_loopback: Annotated[bool, Field(strict=True)] = False
    profiles: frozenset[Profile] = frozenset(("read", "verify"))
    operator_key_file: Location | None = None
    operator_key_id: KeyId | None = None
    node_key_file: Location | None = None
    executor_key_file: Location | None = None
    invite_token: Annotated[SecretStr, AfterValidator(_unwrapped)] | None = None
    signer_files: dict[Name, Location] = {}
    signer_permissions: dict[Name, frozenset[str]] = {}
    workspace: Location | None = None
    workflow_state_dir: Location | None = None
    authorities: dict[Name, AuthorityConfig] = {}
    fleets: dict[Name, Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_FLEET)]] = {}
    timeout_seconds: Annotated[float, Field(gt=0, le=300, strict=True)] = 15
    max_input_bytes: Size = MIB
    max_output_bytes: Size = 4 * MIB
    tool_list: Literal["compact", "flat"] = "compact"

    def all_authorities(self) -> dict[str, AuthorityConfig]:
        """Those of `authorities`, and the top-level one under `DEFAULT`."""
        if self.authority_url is None:
            return self.authorities
        default = AuthorityConfig.model_construct(
            url=self.authority_url,
            public_key=self.authority_public_key,
            root_public_key=self.root_public_key,
            ca_file=self.ca_file,
            operator_key_file=self.operator_key_file,
            operator_key_id=self.operator_key_id,
        )
        return {DEFAULT: default, **self.authorities}

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if DEFAULT in self.authorities:
            raise UsageError(f"authorities.{DEFAULT}: that name is for authority_url; pick another")
        authorities = self.all_authorities()
        for name, authority in authorities.items():
            try:
                check_origin(authority.url, allow_http_loopback=self.allow_http_loopback)
            except UsageError as error:
                raise UsageError(f"{key_of(name, 'url')}: {error}") from None
            for needed in ("operator_key_id", "public_key"):
                if authority.operator_key_file and not getattr(authority, needed):
                    raise UsageError(f"{key_of(name, needed)}: an operator key needs it")
        for fleet, members in self.fleets.items():
            if len(set(members)) < len(members) or not set(members) <= authorities.keys():
                raise UsageError(f"fleets.{fleet}: must list names from authorities, each once")
        for signer in self.signer_permissions.keys() - self.signer_files.keys():
            raise UsageError(f"signer_permissions.{signer}: signer_files has no such signer")
        return self


def key_of(authority: str, field: str) -> str:
    """The config key that sets a field of an authority."""
    if authority != DEFAULT:
        return f"authorities.{authority}.{field}"
    return f"authority_{field}" if field in ("url", "public_key") else field


def parse_config(fields: Any, directory: Path) -> Config:
    """Relative paths start from `directory`."""
    if not isinstance(fields, dict):
        raise UsageError("the config must be a JSON object")
    try:
        return Config.model_validate(fields, context=directory)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        reason = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            reason = "unknown key; docs/genesis-mcp.md lists the keys"
        raise UsageError(f"{dotted(fault['loc'])}: {reason}".removeprefix(": ")) from None


def load_config(path: Path) -> Config:
    try:
        with files.open_regular(path) as file:
            document = Document(path, files.read_bounded(file, path, MAX_CONFIG), UsageError)
    except OSError as error:
        raise UsageError(f"{path}: {explain(error)}") from None
    try:
        fields = json.loads(document.text, object_pairs_hook=_each_once)
        return parse_config(fields, path.absolute().parent)
    except json.JSONDecodeError as error:
        raise document.fault(error.lineno, f"not valid JSON: {error.msg}") from None
    except RecursionError:
        raise UsageError(f"{path}: nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if key in fields:
            raise UsageError(f"{dotted([key])}: given twice")
        fields[key] = value
    return fields
