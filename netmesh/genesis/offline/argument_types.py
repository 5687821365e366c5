"""What a model sends in place of a type that JSON lacks, or that must be verified first."""

import base64
import collections.abc
import functools
import operator
import re
import types
import typing
from datetime import datetime, timedelta
from typing import Annotated, Any

from genesis_mesh.models.genesis import GenesisBlock
from genesis_mesh.models.key_succession import KeySuccessionRecord, NAKeyHistory
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, WrapValidator

from netmesh.base.errors import CredentialError
from netmesh.genesis.mesh.records import key_history
from netmesh.genesis.server.tool import KEY_PATTERN

PublicKey = Annotated[str, Field(pattern=KEY_PATTERN)]
# Given an empty root key, the core would believe the one in the record.
RootKey = Annotated[PublicKey, Field(description="Obtained independently of the records.")]


class PinnedHistory(BaseModel):
    """An authority's keys over time. It is verified from the root key before it is used."""

    key_history: dict[str, Any] = Field(description="What na_key_history_key_history returns.")
    root_public_key: RootKey

    def verified(self) -> Any:
        try:
            return key_history(self.key_history, self.root_public_key)
        except CredentialError as error:
            raise ValueError(str(error)) from None


KeyHistory = Annotated[PinnedHistory, AfterValidator(PinnedHistory.verified)]
Binary = Annotated[
    str,
    Field(description="Standard base64."),
    AfterValidator(lambda text: base64.b64decode(text, validate=True)),
]
Seconds = Annotated[
    float,
    Field(ge=0, le=10**9, description="Seconds."),
    AfterValidator(lambda seconds: timedelta(seconds=seconds)),
]


def _graph(value: dict[str, Any]) -> dict[str, Any]:
    # The core would take any other object for a graph in which nobody trusts anybody.
    if not isinstance(value.get("recognition_edges"), list):
        raise ValueError("not a recognition graph: it has no list of recognition_edges")
    return value


Graph = Annotated[
    dict[str, Any],
    Field(description="What na_treaties_recognition_graph returns."),
    AfterValidator(_graph),
]

_STAND_INS: dict[Any, Any] = {
    bytes: Binary,
    datetime: AwareDatetime,
    timedelta: Seconds,
    NAKeyHistory: KeyHistory,
}
# The core checks the form of these itself, but not the fields of their signatures.
_AS_RECEIVED = WrapValidator(lambda raw, validate: (validate(raw), raw)[1])
_RawGenesis = Annotated[GenesisBlock, _AS_RECEIVED]

STRICTER: dict[tuple[str, str], Any] = {
    ("genesis_refusal", "raw"): _RawGenesis,
    ("genesis_refusal", "root_public_key"): RootKey,
    ("verify_audit_pack", "root_public_key"): RootKey,
    ("verify_key_history", "genesis"): _RawGenesis,
    ("verify_key_history", "root_public_key"): RootKey,
    ("verify_key_history", "successions"): list[Annotated[KeySuccessionRecord, _AS_RECEIVED]],
    ("verify_store_anchors", "na_public_keys"): list[PublicKey] | KeyHistory,
}
"""Required arguments, by function and name. Without a key, the core says `verified` unchecked."""

_CONTAINERS: dict[Any, Any] = {
    collections.abc.Iterable: list,
    collections.abc.Sequence: list,
    collections.abc.Mapping: dict,
    list: list,
    dict: dict,
    tuple: tuple,
}


_HOLDS_KEYS = re.compile(r"public_key$|public_keys|(issuer|hop|token)_keys$|^verify_key_b64$")


def argument_type(name: str, hint: Any) -> Any:
    """A mistyped public key is the caller's mistake, and must not pass for a bad signature."""
    if name == "graph":
        return Graph
    return _stand_in(hint, PublicKey if _HOLDS_KEYS.search(name) else str)


def _stand_in(hint: Any, text: Any) -> Any:
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return functools.reduce(operator.or_, (_stand_in(part, text) for part in parts))
    if _CONTAINERS.get(origin) is dict:
        parts = _stand_in(parts[0], str), _stand_in(parts[1], text)
        return types.GenericAlias(dict, parts)
    if origin in _CONTAINERS:
        return _CONTAINERS[origin][tuple(_stand_in(part, text) for part in parts)]
    return (_STAND_INS | {str: text}).get(hint, hint) if isinstance(hint, type) else hint
