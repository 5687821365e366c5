"""The core's schemas, rules and packages."""

import ast
from functools import cache
from importlib import metadata

from netmesh.genesis.reference import source
from netmesh.genesis.server.tool import Json


def model_names() -> list[str]:
    from netmesh.genesis.offline.models import core_models

    return list(core_models())


def schema(name: str) -> Json | None:
    from netmesh.genesis.offline.models import core_models
    from netmesh.genesis.offline.records import schema_of

    models = core_models()
    # The package also exports most models, under the same names.
    model = models.get(name) or next(
        (each for each in models.values() if name == f"{source.CORE}.models:{each.__name__}"), None
    )
    return None if model is None else {"title": model.__name__, **schema_of(model)}


@cache
def rules() -> Json:
    from genesis_mesh import strict_json
    from genesis_mesh.models import canonical_registry
    from genesis_mesh.trust.context import GateRegistry

    registry = canonical_registry.build_registry()["models"]
    return {
        "note": "What the installed code states. The core's contract file, which names and "
        "numbers its rules, is not in its package.",
        "strict_json": strict_json.__doc__,
        "canonical_form": canonical_registry.__doc__,
        "signed_forms": {
            name: {key: value for key, value in form.items() if key not in ("fields", "root")}
            for name, form in registry.items()
            if form.get("root")
        },
        "gate_types": GateRegistry.default().describe(),
        "closed_sets": _closed_sets(),
    }


@cache
def packages() -> Json:
    modules = source.modules(source.CORE)
    distribution = metadata.distribution("genesis-mesh")
    return {
        "distribution": distribution.name,
        "version": distribution.version,
        "requires_python": distribution.metadata["Requires-Python"],
        "requires": distribution.requires,
        "scripts": {each.name: each.value for each in distribution.entry_points},
        "packages": {
            name: {
                "summary": (ast.get_docstring(source.tree(path)) or "").partition("\n")[0],
                "modules": [each for each in modules if each.rpartition(".")[0] == name],
            }
            for name, path in modules.items()
            if path.name == "__init__.py"
        },
        "note": "The Python distribution alone: it does not list its SDKs in other languages.",
    }


def _closed_sets() -> dict[str, list[str]]:
    """The verdicts, reasons and states that the core declares as `Literal`s."""
    found = {}
    for package in ("models", "trust"):
        for module, path in source.modules(f"{source.CORE}.{package}").items():
            for node in source.tree(path).body:
                match node:
                    case ast.Assign([ast.Name(name)], ast.Subscript(ast.Name("Literal"), values)):
                        found[f"{module}:{name}"] = source.strings(values)
    return found
