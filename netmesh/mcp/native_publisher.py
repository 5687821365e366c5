"""Running a module's functions as one server, in the way that `Publisher` runs an MCP server."""

import asyncio
import contextlib
import importlib
import logging
import sys
from collections.abc import AsyncIterator, Callable
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple, Self

from netmesh.base import paths
from netmesh.base.errors import SdkError, UsageError
from netmesh.contracts.functions import functions_in
from netmesh.contracts.tool import Tool, Traits
from netmesh.mcp.name_claim import claim_name
from netmesh.mcp.process import Command
from netmesh.mcp.publisher import Change
from netmesh.node.managed import ManagedMesh
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Access

log = logging.getLogger(__name__)


class NativeService(NamedTuple):
    name: str
    source: str
    """`MODULE`, `MODULE:OBJECT`, or either with a `.py` file for the module."""
    home: Path
    """Where the module is looked for first."""
    access: Access
    traits: Traits


class NativePublisher:
    def __init__(self, mesh: Mesh, service: NativeService) -> None:
        self.skipped: list[str] = []
        self._mesh = mesh
        self._service = service
        self._published: list[Tool] = []

    @property
    def tools(self) -> list[str]:
        return sorted(tool.tool_id for tool in self._published)

    @contextlib.asynccontextmanager
    async def running(self, on_change: Callable[[Change], None]) -> AsyncIterator[Self]:
        mesh, (name, source, home, access, traits) = self._mesh, self._service
        with contextlib.ExitStack() as held:
            if isinstance(mesh, ManagedMesh):
                held.enter_context(claim_name(mesh, name, Command([str(home), source], {}), access))
            # An import can take longer than peers wait for a sign of life.
            functions = functions_in(await mesh.workers.run(_load, source, home))
            self._published = mesh.tool_desk.served.publish(functions, access, name, traits)
            if mesh.discovery:
                await mesh.attachment.listed()
            yield self

    async def wait(self) -> int:
        """Functions never exit."""
        return await asyncio.Future[int]()

    def withdraw(self) -> None:
        self._mesh.tool_desk.served.withdraw(self._published)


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
            raise UsageError(f"no module {module_name!r} is in {home} or installed") from None
        log.error("importing %s failed", module_name, exc_info=error)
        raise SdkError(f"importing {module_name} raised {type(error).__name__}") from None
    rivals = [file] if file else home.glob(f"{module_name}.py")
    if any(str(each) != getattr(module, "__file__", None) for each in rivals):
        raise UsageError(f"another module is already called {module_name!r}; rename the file")
    try:
        return attrgetter(attribute)(module) if attribute else module
    except AttributeError:
        raise UsageError(f"the module {module_name} has no {attribute!r}") from None
