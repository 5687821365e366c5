"""What a model sends in place of a type that JSON lacks, or that must be verified first."""

import base64
import collections.abc
import functools
import operator
import types
import typing
from datetime import datetime, timedelta
from typing import Annotated, Any

from genesis_mesh.models.key_succession import NAKeyHistory
from genesis_mesh.trust.key_succession import verify_key_history
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field


class PinnedHistory(BaseModel):
    """An authority's keys over time. It is verified from the root key before it is used."""

    key_history: dict[str, Any] = Field(description="What na_key_history_key_history returns.")
    root_public_key: str = Field(description="Obtained independently of the history.")


def verified_history(view: dict[str, Any], root_public_key: str) -> Any:
    """An authority's keys over time. Raises ValueError unless the root key signed it."""
    successions = view.get("successions", [])
    # Given no root key, the core would believe the one in the history.
    if not root_public_key or not isinstance(successions, list):
        raise ValueError("a key history needs a root key and a list of successions")
    result = verify_key_history(view.get("genesis"), successions, root_public_key)
    if not result.verified:
        reasons = ", ".join(failure["reason"] for failure in result.failures)
        raise ValueError(f"the key history does not verify from the root key: {reasons}")
    return result.history


KeyHistory = Annotated[
    PinnedHistory,
    AfterValidator(lambda pinned: verified_history(pinned.key_history, pinned.root_public_key)),
]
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

_STAND_INS: dict[Any, Any] = {
    bytes: Binary,
    datetime: AwareDatetime,
    timedelta: Seconds,
    NAKeyHistory: KeyHistory,
}
_CONTAINERS: dict[Any, Any] = {
    collections.abc.Iterable: list,
    collections.abc.Sequence: list,
    collections.abc.Mapping: dict,
    list: list,
    dict: dict,
    tuple: tuple,
}


def argument_type(hint: Any) -> Any:
    origin = typing.get_origin(hint)
    if origin in (typing.Union, types.UnionType):
        return functools.reduce(operator.or_, map(argument_type, typing.get_args(hint)))
    if origin in _CONTAINERS:
        return _CONTAINERS[origin][tuple(map(argument_type, typing.get_args(hint)))]
    return _STAND_INS.get(hint, hint) if isinstance(hint, type) else hint
