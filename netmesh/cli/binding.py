"""Turns a command function's signature into parser parameters, and parsed values into its call."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from typer._coercion import RuntimeParam
from typer.core import TyperArgument, TyperOption
from typer.main import _get_params_name_from_function

from netmesh.cli.invocation import Invocation
from netmesh.cli.options import OptionGroup

T = TypeVar("T")

_TEXT_TYPES = (str, str | None, list[str], list[str] | None)


class _Verbatim(RuntimeParam):
    """Text needs no conversion. Typer's own would import pydantic: half of the start-up time."""

    def _coerce_value(self, value: Any, param: Any, ctx: Any) -> Any:
        return list(value) if isinstance(value, tuple) else value


def parser_parameters(function: Callable[..., object]) -> list[TyperArgument | TyperOption]:
    """The options and arguments of a command or of an option group."""

    def flattened() -> None: ...

    own = [each.replace(kind=each.KEYWORD_ONLY) for each in _flatten(function)]
    flattened.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    parameters, _ = _get_params_name_from_function(flattened)
    for parameter in parameters:
        described = parameter.type_descriptor
        if described.validation_annotation in _TEXT_TYPES or getattr(parameter, "count", False):
            parameter._runtime_param = _Verbatim(described.parameter_info, described.annotation)
    return parameters


def takes_timeout(function: Callable[..., object]) -> bool:
    kinds = (each.annotation for each in _signature(function))
    return any(_is_group(kind) and kind.takes_timeout for kind in kinds)


def call(function: Callable[..., T], invocation: Invocation, values: Mapping[str, Any]) -> T:
    arguments = {}
    for parameter in _signature(function):
        kind = parameter.annotation
        if kind is Invocation:
            arguments[parameter.name] = invocation
        elif _is_group(kind):
            arguments[parameter.name] = kind(**{f.name: values[f.name] for f in fields(kind)})
        else:
            arguments[parameter.name] = values[parameter.name]
    return function(**arguments)


def _flatten(function: Callable[..., object]) -> Iterable[inspect.Parameter]:
    for parameter in _signature(function):
        if _is_group(parameter.annotation):
            yield from _flatten(parameter.annotation)
        elif parameter.annotation is not Invocation:
            yield parameter


def _signature(function: Callable[..., object]) -> Iterable[inspect.Parameter]:
    return inspect.signature(function, eval_str=True).parameters.values()


def _is_group(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, OptionGroup)
