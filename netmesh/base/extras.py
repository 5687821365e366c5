"""The check that an optional part of netmesh is installed, made before any of it is imported."""

from importlib.util import find_spec

from netmesh.base.errors import NetMeshError


def require_extra(extra: str, *modules: str, advice: str = "") -> None:
    """Say what to install unless each of the extra's top-level `modules` is there."""
    if not all(map(find_spec, modules)):
        raise NetMeshError(
            f"this needs the `{extra}` extra; {advice}run: pip install 'netmesh[{extra}]'"
        )
