"""Marking plain functions as tools. The mark changes nothing about calling them."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar, overload

from netmesh.base.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__netmesh_tool__"


@dataclass(frozen=True)
class ToolOptions:
    name: str | None = None
    description: str | None = None
    version: str = "1.0.0"
    tags: tuple[str, ...] = ()
    stateless: bool = False
    estimated_time_ms: int = 0
    governed: bool = False
    disclose: tuple[str, ...] = ()


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(
    name: str | None = None,
    *,
    description: str | None = None,
    version: str = "1.0.0",
    tags: Iterable[str] = (),
    stateless: bool = False,
    estimated_time_ms: int = 0,
    governed: bool = False,
    disclose: Iterable[str] = (),
) -> Callable[[F], F]: ...
def tool(name: Any = None, **options: Any) -> Any:
    """Mark a function for `Mesh.serve_tools` and `net-mesh serve`, as `@tool` or `@tool(...)`.

    `name` defaults to the function's, and `description` to its docstring. Each call to a
    `governed` tool needs a Genesis policy decision, which sees the arguments named in `disclose`.
    """
    if callable(name) or isinstance(name, classmethod):
        return tool(**options)(name)
    for key in ("tags", "disclose"):
        words = options.get(key, ())
        options[key] = (words,) if isinstance(words, str) else tuple(words)
    chosen = ToolOptions(name, **options)
    if chosen.disclose and not chosen.governed:
        raise UsageError("`disclose` is for a governed tool; add governed=True")

    def mark(function: F) -> F:
        setattr(
            function.__func__ if isinstance(function, staticmethod | classmethod) else function,
            _MARK,
            chosen,
        )
        return function

    return mark


def options_of(function: object) -> ToolOptions:
    return getattr(function, _MARK, None) or ToolOptions()


def functions_in(source: object) -> list[Callable[..., Any]]:
    """A function itself, those of a list, or the marked ones of a module or an object."""
    if inspect.isroutine(source):
        return [source]
    if isinstance(source, list | tuple):
        return [function for each in source for function in functions_in(each)]
    if inspect.isclass(source):
        raise UsageError(f"{source.__name__} is a class; give an instance of it")
    # Static, because a property or a proxy may run code when it is looked at.
    members = {
        getattr(member, "__func__", member): name
        for name, member in inspect.getmembers_static(source)
        if inspect.isroutine(member)
    }
    marked = [getattr(source, name) for each, name in members.items() if hasattr(each, _MARK)]
    if not marked:
        label = getattr(source, "__name__", None) or f"the {type(source).__name__} object"
        raise UsageError(f"{label} has no function marked with @netmesh.tool")
    return marked
