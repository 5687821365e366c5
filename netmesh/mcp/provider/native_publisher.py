"""Running a module's functions as one server, in the way that `Publisher` runs an MCP server."""

import asyncio
import contextlib
import importlib
import logging
import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path

from netmesh.base import paths
from netmesh.base.errors import SdkError, UsageError
from netmesh.contracts.functions import functions_in
from netmesh.contracts.tool import JsonObject
from netmesh.mcp.call_log import CallLog
from netmesh.mcp.provider.name_claim import claim_name
from netmesh.mcp.provider.service import NativeService
from netmesh.mcp.provider.shelf import Item, Shelf
from netmesh.node.managed import ManagedMesh
from netmesh.node.mesh import Mesh

log = logging.getLogger(__name__)


class NativePublisher:
    def __init__(self, mesh: Mesh, service: NativeService, calls: CallLog) -> None:
        self.shelf = Shelf(mesh, service, calls)
        self._mesh = mesh
        self._service = service

    def health(self) -> JsonObject:
        return {"state": "running", "restarts": 0, "error": None}

    async def run(self, on_start: Callable[[], None]) -> int:
        """Functions never exit."""
        mesh, service = self._mesh, self._service
        with contextlib.ExitStack() as held:
            if isinstance(mesh, ManagedMesh):
                held.enter_context(claim_name(mesh, service))
            # An import can take longer than peers wait for a sign of life.
            source = await mesh.workers.run(_load, service.source, service.home)
            self.shelf.stock(self._items(source), {})
            if mesh.discovery:
                await mesh.attachment.listed()
            on_start()
            return await asyncio.Future[int]()

    def _items(self, source: object) -> list[Item]:
        from netmesh.services.native import TypedHandler, describe

        name, items = self._service.name, dict[str, Item]()
        for function in functions_in(source):
            handler = TypedHandler(function, self._mesh.workers, None)
            tool = describe(function, handler.signature, name, self._service.traits, None)
            item = Item(tool.name, tool, handler.pour if tool.streaming else handler.answer)
            if items.setdefault(tool.tool_id, item) is not item:
                raise UsageError(f"{name} has two tools with the id {tool.tool_id!r}")
        return list(items.values())


def _load(source: str, home: Path) -> object:
    module_name, _, attribute = (part.strip() for part in source.partition(":"))
    file = home / paths.expand(module_name) if module_name.endswith(".py") else None
    if file:
        home, module_name = file.parent, file.stem
    if not all(map(str.isidentifier, module_name.replace("-", "_").split("."))):
        raise UsageError(f"{source!r} is not MODULE:OBJECT, such as shop:tools or shop.py:tools")
    if str(home) not in sys.path:
        sys.path.insert(0, str(home))
    sys.stdout = sys.stderr  # The real one carries events, which a `print` would spoil.
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            raise UsageError(
                f"no module {module_name!r} is in {home} or installed; "
                "install it, or give the path of its .py file"
            ) from None
        log.error("importing %s failed", module_name, exc_info=error)
        raise SdkError(f"importing {module_name} raised {type(error).__name__}") from None
    rivals = [file] if file else home.glob(f"{module_name}.py")
    if any(str(each) != getattr(module, "__file__", None) for each in rivals):
        raise UsageError(f"another module is already called {module_name!r}; rename the file")
    try:
        return attrgetter(attribute)(module) if attribute else module
    except AttributeError:
        raise UsageError(f"the module {module_name} has no {attribute!r}") from None
