"""The core's record types, found by looking."""

import functools
import importlib
import pkgutil

import genesis_mesh.models
from pydantic import BaseModel


@functools.cache
def core_models() -> dict[str, type[BaseModel]]:
    """By `<module>:<Model>`."""
    found = {}
    for each in pkgutil.iter_modules(genesis_mesh.models.__path__, "genesis_mesh.models."):
        for name, value in vars(importlib.import_module(each.name)).items():
            is_model = isinstance(value, type) and issubclass(value, BaseModel)
            if is_model and value.__module__ == each.name and not name.startswith("_"):
                found[f"{each.name}:{name}"] = value
    return found


@functools.cache
def signed_models() -> dict[str, type[BaseModel]]:
    """By name, those whose signatures cover their canonical form."""
    return {
        model.__name__: model
        for model in core_models().values()
        if hasattr(model, "to_canonical_json")
        and model.model_fields.keys() & {"signature", "signatures"}
    }
