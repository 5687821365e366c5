"""Python bindings: a package for each tool, with its models and its call."""

import json
from importlib.resources import files

from netmesh.base.text import printable
from netmesh.typegen.contract import Contract
from netmesh.typegen.python_models import IMPORTED, models
from netmesh.typegen.tree import MARK, Layout

LAYOUT = Layout(
    "_meta.json",
    lambda module: [f"{module}/{n}" for n in ("__init__.py", "models.py", "models.pyi", "call.py")],
)
RESERVED = IMPORTED

_CALL = """\
# {mark}
{imports}from pydantic import TypeAdapter

from .. import _support
from .models import {request}, {response}

TOOL_ID = {tool_id!r}
VERSION = {version!r}

_reply: TypeAdapter[{result}] = TypeAdapter({result})


async def call_{module}(
    mesh: _support.Caller, input: {request}
) -> {result}:
{docstring}    return _support.parse(_reply, await {send}TOOL_ID, _support.dump(input)))
"""

_STREAM = """

_item: TypeAdapter[{response}] = TypeAdapter({response})


async def stream_{module}(
    mesh: _support.Streamer, input: {request}
) -> AsyncIterator[{response}]:
{docstring}    async with _support.closing(mesh.stream(TOOL_ID, _support.dump(input))) as items:
        async for item in items:
            yield _support.parse(_item, item)
"""


def tool_files(contract: Contract) -> dict[str, str]:
    tool, module = contract.tool, contract.module
    call = (_CALL + _STREAM * tool.streaming).format(
        mark=MARK,
        imports="from collections.abc import AsyncIterator\n\n" * tool.streaming,
        module=module,
        request=contract.request,
        response=contract.response,
        result=f"list[{contract.response}]" if tool.streaming else contract.response,
        tool_id=tool.tool_id,
        version=tool.version,
        send="_support.collect(mesh, " if tool.streaming else "mesh.call(",
        docstring=_docstring(tool.description or ""),
    )
    header = f"# {MARK}"
    if contract.unchecked:
        header += f"\n# Left for the provider to check: {', '.join(sorted(contract.unchecked))}."
    calls = ["TOOL_ID", "VERSION", f"call_{module}", *[f"stream_{module}"] * tool.streaming]
    types = sorted(contract.declared)
    exports = (
        f"# {MARK}\n"
        f"from .call import (\n{_lines(calls)})\n"
        f"from .models import (\n{_lines(types)})\n\n"
        f"__all__ = [\n{_lines([json.dumps(name) for name in (*types, *calls)])}]\n"
    )
    return {
        f"{module}/__init__.py": exports,
        f"{module}/call.py": call,
        f"{module}/models.py": models(contract, header),
    }


def shared_files(modules: list[str]) -> dict[str, str]:
    support = files("netmesh.typegen.runtime").joinpath("support.py").read_text("utf-8")
    imports = "".join(f"    from . import {module} as {module}\n" for module in modules)
    imports = imports and f"from . import _support\n\nwith _support.deep_imports():\n{imports}"
    return {"__init__.py": f"# {MARK}\n{imports}", "_support.py": f"# {MARK}\n{support}"}


def _docstring(text: str) -> str:
    lines = [printable(line) for line in text.strip().splitlines()]
    body = "\n    ".join(lines).replace("\\", "\\\\").replace('"', '\\"')
    return f'    """{body}"""\n' if body else ""


def _lines(items: list[str]) -> str:
    return "".join(f"    {item},\n" for item in items)
