"""What the generated models and calls share. It needs pydantic 2.13 or newer."""

import re
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from datetime import date, datetime, time
from functools import partial
from typing import Annotated, Any, Protocol, TypeVar
from uuid import UUID

from pydantic import (
    AfterValidator,
    AllowInfNan,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Strict,
    TypeAdapter,
)

T = TypeVar("T")


class Caller(Protocol):
    async def call(self, tool_id: str, input: dict[str, Any], /) -> Any: ...


class Streamer(Protocol):
    def stream(self, tool_id: str, input: dict[str, Any], /) -> AsyncIterator[Any]: ...


class Model(BaseModel):
    model_config = ConfigDict(
        validate_by_name=True, serialize_by_alias=True, validate_assignment=True
    )


@contextmanager
def deep_imports() -> Iterator[None]:
    """Pydantic builds models that refer to each other by recursion, many frames for each."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + 10_000)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _whole(value: object) -> object:
    """JSON has one kind of number, so 2.0 is an integer."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _written_as(kind: type, pattern: str) -> BeforeValidator:
    """Left alone, pydantic reads 12 or "12" as a moment in 1970, and a date as its midnight."""
    fits = re.compile(pattern).match

    def check(value: object) -> object:
        is_own = isinstance(value, kind) and isinstance(value, datetime) == (kind is datetime)
        if is_own or (isinstance(value, str) and fits(value)):
            return value
        raise ValueError(f"this is not a {kind.__name__}")

    return BeforeValidator(check)


def _refuse(value: object) -> object:
    raise ValueError("no value is allowed here")


StrictInt = Annotated[int, Strict(), BeforeValidator(_whole)]
StrictFloat = Annotated[float, Strict(), AllowInfNan(False)]
DateTime = Annotated[datetime, _written_as(datetime, r"\d{4}-\d\d-\d\d.")]
Date = Annotated[date, _written_as(date, r"\d{4}-\d\d-\d\d\Z")]
Time = Annotated[time, _written_as(time, r"\d\d:")]
Uuid = UUID
Nothing = Annotated[Any, AfterValidator(_refuse)]


def dump(request: BaseModel | dict[str, Any]) -> dict[str, Any]:
    """A request as JSON data. A field that was left alone stays absent, and None becomes null."""
    _mark_changed_defaults(request)
    data: dict[str, Any] = _plain(request)
    return data


def parse(adapter: TypeAdapter[T], reply: object) -> T:
    return adapter.validate_python(reply, by_name=False)


_plain = partial(TypeAdapter[Any](Any).dump_python, mode="json", exclude_unset=True)


def _mark_changed_defaults(value: object) -> None:
    """Appending to a default list sets no field, yet it must be sent."""
    if isinstance(value, BaseModel):
        fields = type(value).__pydantic_fields__
        for name, item in value.__dict__.items():
            if isinstance(item, BaseModel | dict | list | tuple):
                _mark_changed_defaults(item)
                if name not in value.__pydantic_fields_set__ and fields[name].default != _plain(
                    item
                ):
                    value.__pydantic_fields_set__.add(name)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _mark_changed_defaults(item)


async def collect(mesh: Caller, tool_id: str, input: dict[str, Any]) -> object:
    """Every item of a stream. A mesh without `stream` is expected to return them as a list."""
    if stream := getattr(mesh, "stream", None):
        return [item async for item in stream(tool_id, input)]
    return await mesh.call(tool_id, input)


@asynccontextmanager
async def closing(items: AsyncIterator[T]) -> AsyncIterator[AsyncIterator[T]]:
    """Stop the provider's stream when its reader stops."""
    try:
        yield items
    finally:
        if close := getattr(items, "aclose", None):
            await close()
