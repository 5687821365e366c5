"""A function's annotations as a tool's contract: its schemas, and the checks that they promise."""

import collections.abc
import inspect
import json
import re
import typing
import warnings
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Any

from pydantic import BaseModel, ConfigDict, RootModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails, PydanticSerializationError

from netmesh.base.errors import UsageError
from netmesh.contracts.tool import JsonObject

# As `warnings="error"` on each dump would, which costs three times the dump itself.
warnings.filterwarnings("error", "Pydantic serializer warnings", UserWarning, re.escape(__name__))

_FAULTS_SHOWN = 5
_STREAMS = {
    collections.abc.AsyncIterator,
    collections.abc.AsyncGenerator,
    collections.abc.AsyncIterable,
    collections.abc.Iterator,
    collections.abc.Generator,
    collections.abc.Iterable,
}


class Signature:
    """A function whose only parameter is a model takes that model as the whole request."""

    read: Callable[[bytes], dict[str, Any]]
    """A request as keyword arguments. Raises ValidationError."""

    def __init__(self, function: Callable[..., Any], context: type | None = None) -> None:
        """A parameter of the type `context` is the provider's to fill, and no part of a request."""
        if not hasattr(function, "__name__"):
            raise UsageError(
                f"a {type(function).__name__} object cannot be a tool; give a function"
            )
        # A plain decorator hides a generator, but one that is async has used it up.
        inner = inspect.unwrap(
            function, stop=lambda f: _yields(f) or inspect.iscoroutinefunction(f)
        )
        self.streams = _yields(inner)
        try:
            hints = typing.get_type_hints(function, include_extras=True)
            returns = hints.pop("return", Any)
            if self.streams:
                items = typing.get_args(returns) if typing.get_origin(returns) in _STREAMS else ()
                returns = items[0] if items else Any
            self.context_name = next((name for name in hints if hints[name] is context), None)
            parameters = inspect.signature(function).parameters.values()
            request = self._reader([p for p in parameters if p.name != self.context_name], hints)
            result = TypeAdapter[Any](returns)
            self.input_schema = _with_plain_root(request.json_schema())
            self.output_schema = _with_plain_root(result.json_schema(mode="serialization")) or None
        except (NameError, TypeError, ValueError, RuntimeError) as error:
            reason = str(error).strip().partition("\n")[0].partition(" Set `arbitrary")[0]
            raise UsageError(f"{function.__name__} cannot be a tool: {reason}") from None
        self._check, self._dump = result.validator.validate_python, result.serializer.to_json
        self._check_json = result.validator.validate_json

    def write(self, result: object) -> bytes:
        """Raises if the function broke its own contract."""
        result = self._check(result)
        try:
            return self._dump(result, by_alias=True)
        except (UserWarning, PydanticSerializationError):
            # An instance passes unseen, and one of its fields is of another type. Its JSON decides.
            plain = self._dump(result, by_alias=False, round_trip=True, warnings=False)
            self._check_json(plain, by_alias=False, by_name=True)
            return self._dump(result, by_alias=True, warnings=False)

    def _reader(self, parameters: list[Parameter], hints: dict[str, Any]) -> TypeAdapter[Any]:
        for each in parameters:
            if each.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                raise TypeError(f"a caller could not pass `{each}` by name")
        if len(parameters) == 1 and _is_model(hints.get(name := parameters[0].name)):
            adapter = TypeAdapter[Any](hints[name])
            parse = adapter.validator.validate_json
            self.read = lambda request: {name: parse(request)}
            return adapter

        # pydantic checks a call and makes it in one step. This one only hands back the arguments.
        def arguments(**named: Any) -> dict[str, Any]:
            return named

        by_name = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters]
        vars(arguments)["__signature__"] = inspect.Signature(by_name)
        arguments.__annotations__ = {each.name: hints.get(each.name, Any) for each in parameters}
        adapter = TypeAdapter[Any](typing.cast(Any, arguments), config=ConfigDict(strict=True))
        self.read = partial(_read_strictly, adapter.validator.validate_json)
        return adapter


def _read_strictly(parse: Callable[[bytes], dict[str, Any]], request: bytes) -> dict[str, Any]:
    """JSON Schema counts 2.0 as an integer, and strict pydantic does not."""
    try:
        return parse(request)
    except ValidationError as error:
        if not any(each["type"] == "int_type" for each in error.errors()):
            raise
    whole = json.loads(request, parse_float=lambda t: int(n) if (n := float(t)).is_integer() else n)
    return parse(json.dumps(whole).encode())


def faults_of(error: ValidationError) -> str:
    """Each faulty field and what is wrong with it. Values are left out, as they may be secrets."""
    faults = [
        f"{'.'.join(map(str, each['loc']))[:200] or 'the whole'}: {_reason(each)}"
        for each in error.errors(include_url=False, include_input=False)[:_FAULTS_SHOWN]
    ]
    more = error.error_count() - len(faults)
    return "; ".join(faults) + (f"; and {more} more" if more else "")


def _reason(fault: ErrorDetails) -> str:
    if fault["type"] == "union_tag_invalid":
        return "{discriminator} should be one of {expected_tags}".format_map(fault["ctx"])
    return fault["msg"]


def _yields(function: object) -> bool:
    return inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(function)


def _is_model(hint: object) -> bool:
    is_class = inspect.isclass(hint) and typing.get_origin(hint) is None
    kinds = getattr(hint, "__mro__", ()) if is_class else ()
    return BaseModel in kinds and RootModel not in kinds


def _with_plain_root(schema: JsonObject) -> JsonObject:
    """A recursive model's schema is only a reference, and hosts read no further than the root."""
    if reference := schema.pop("$ref", None):
        return {**schema["$defs"][reference.rpartition("/")[2]], **schema}
    return schema
