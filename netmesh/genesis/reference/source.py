"""Installed source, read for what importing it would not show."""

import ast
import importlib
from functools import cache
from pathlib import Path

CORE = "genesis_mesh"


def modules(package: str) -> dict[str, Path]:
    """The modules in and under a package, by name."""
    top, *below = package.split(".")
    root = Path(importlib.import_module(top).__path__[0])
    return {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in sorted(root.joinpath(*below).rglob("*.py"))
    }


def tree(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes())


@cache
def public_functions() -> tuple[str, ...]:
    """`MODULE:NAME` of the functions that need no authority and no node."""
    return tuple(
        f"{module}:{node.name}"
        for package in ("crypto", "interop", "trust", "workflows")
        for module, path in modules(f"{CORE}.{package}").items()
        for node in tree(path).body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
    )


def strings(node: ast.AST) -> list[str]:
    constants = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
    return [value for value in constants if isinstance(value, str)]
