"""A Python function as a tool: its signature is the schema, and its value is the result.

Keys, clocks that date a signature, regular expressions and gate code never come from a model.
"""

import functools
import importlib
import inspect
import typing
from collections.abc import Callable
from typing import Any

from genesis_mesh.strict_json import StrictJSONError
from genesis_mesh.trust.context import GateRegistry
from genesis_mesh.trust.remediation import TransitionRefused
from pydantic import ConfigDict, Field, create_model

from netmesh.base.errors import NetMeshError
from netmesh.base.text import printable
from netmesh.genesis.offline import verdicts, work
from netmesh.genesis.offline.argument_types import STRICTER, argument_type
from netmesh.genesis.offline.records import parse_exact, schema_of
from netmesh.genesis.server.errors import ToolError
from netmesh.genesis.server.records import to_wire
from netmesh.genesis.server.session import Call
from netmesh.genesis.server.tool import Json

_KEY = "signing_key"
_MAX_REASON = 400


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._supplied: dict[str, Callable[[Call], Any]] = {}
        parameters = inspect.signature(function).parameters
        hints = typing.get_type_hints(function, include_extras=True)
        signs = any(name.endswith(_KEY) for name in parameters)
        fields: dict[str, Any] = {}
        for name, parameter in parameters.items():
            if name.endswith(_KEY):
                reference = name.replace(_KEY, "signer_ref")
                fields[reference] = (str, Field(description="A name in the config's signer_files."))
                self._supplied[name] = functools.partial(Call.signer, field=reference)
            elif hints[name] is Call:
                self._supplied[name] = lambda call: call
            elif hints[name] is GateRegistry:
                self._supplied[name] = lambda _: _gates()
            elif (function.__name__, name) in STRICTER:
                fields[name] = (STRICTER[function.__name__, name], ...)
            elif name != "patterns" and not (signs and name == "now"):
                fields[name] = (argument_type(name, hints[name]), _default(parameter))
        self._passed = fields.keys() & parameters.keys()
        self._untyped = [name for name in parameters if hints[name] in (Json, Json | None)]
        self._arguments = create_model(
            "Arguments",
            __config__=ConfigDict(extra="forbid", protected_namespaces=()),
            __doc__=inspect.getdoc(function),
            **fields,
        )

    def schema(self) -> Json:
        return schema_of(self._arguments)

    def run(self, call: Call) -> Any:
        values = {name: supply(call) for name, supply in self._supplied.items()}
        work.check_signatures(call.arguments)
        parsed = self._parse(call.arguments)
        values |= {name: getattr(parsed, name) for name in self._passed & call.arguments.keys()}
        name = self._function.__name__
        try:
            work.check(name, values)
            return verdicts.judge(name, self._function(**values))
        except NetMeshError:
            raise
        except StrictJSONError as error:
            raise ToolError("invalid_record", f"not strict JSON ({error.reason})") from None
        except (TransitionRefused, ValueError, RuntimeError, ArithmeticError) as error:
            reason = printable(str(error)[:_MAX_REASON])
            if name in verdicts.DENY_BY_RAISING:
                return {"accepted": False, "reason": getattr(error, "code", reason)}
            raise ToolError("operation_failed", f"the core refused: {reason}") from None
        except (AttributeError, LookupError, TypeError):
            # The core reads a graph, a bundle or a credential without checking its shape.
            if not (suspects := [each for each in self._untyped if each in values]):
                raise
            message = f"{' or '.join(suspects)}: not in the shape that the core reads"
            raise ToolError("invalid_arguments", message) from None

    def _parse(self, arguments: Json) -> Any:
        try:
            return parse_exact(self._arguments, arguments, "")
        except ToolError as error:
            if "." in error.details["field"]:
                raise
            raise ToolError("invalid_arguments", str(error), **error.details) from None


@functools.cache
def load(target: str) -> Function:
    module, _, name = target.partition(":")
    return Function(getattr(importlib.import_module(module), name))


@functools.cache
def _gates() -> Any:
    return GateRegistry.default()


def _default(parameter: inspect.Parameter) -> Any:
    """For the schema alone: an argument that is left out is not passed on."""
    default = parameter.default
    if default is parameter.empty:
        return ...
    return default.total_seconds() if hasattr(default, "total_seconds") else to_wire(default)
