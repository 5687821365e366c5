"""Error codes, found in the source that raises them."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from netmesh.genesis.reference import source
from netmesh.genesis.server.tool import Json


@cache
def codes() -> Json:
    return {
        "authority": {
            "envelope": {"error": ["code", "message", "details", "request_id"]},
            "statuses_by_code": _of_authority(),
            "complete": False,
            "note": "Only codes that are spelled out where they are raised. An authority also "
            "answers with the reasons in genesis-mesh://rules, and with codes that it composes.",
        },
        "server": sorted(set(_of_server())),
    }


def _calls(package: str) -> Iterator[ast.Call]:
    for path in source.modules(package).values():
        yield from (node for node in ast.walk(source.tree(path)) if isinstance(node, ast.Call))


def _of_authority() -> dict[str, list[int]]:
    from genesis_mesh.na_service import errors

    classes = inspect.getmembers(errors, lambda each: issubclass(type(each), type))
    kinds = {name: kind for name, kind in classes if issubclass(kind, errors.ApiError)}
    statuses: defaultdict[str, set[int]] = defaultdict(set)
    for kind in kinds.values():
        statuses[kind.default_code].add(kind.status_code)
    for call in _calls(f"{source.CORE}.na_service"):
        for keyword in call.keywords:
            if keyword.arg == "code" and isinstance(keyword.value, ast.Constant):
                kind = kinds.get(getattr(call.func, "id", ""))
                statuses[str(keyword.value.value)].update([kind.status_code] if kind else [])
    return {code: sorted(statuses[code]) for code in sorted(statuses)}


def _of_server() -> Iterator[str]:
    # The dispatch picks this code by the failure, so no call spells it out.
    yield "authority_unavailable"
    for call in _calls("netmesh.genesis"):
        if getattr(call.func, "id", "") == "ToolError":
            yield from source.strings(call.args[0])
