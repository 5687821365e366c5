"""The options of commands that run a lasting node, or act on one."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from netmesh.base import paths
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import OptionGroup, option
from netmesh.node.control import NodeControl

_VARIABLE = "NET_MESH_METRICS_ADDR"


@dataclass(frozen=True)
class StateOptions(OptionGroup):
    state_dir: Annotated[
        str | None,
        option("--state-dir", "DIR", "The node's state directory. Default: this profile's."),
    ] = None

    def directory(self, invocation: Invocation) -> Path:
        if self.state_dir is None:
            return paths.state_dir(invocation.profile_name)
        path = paths.expand(self.state_dir).absolute()
        if path.exists() and not path.is_dir():
            raise UsageError(f"the state directory {path} is not a directory")
        return path

    def control(self, invocation: Invocation) -> NodeControl:
        return NodeControl(self.directory(invocation))


@dataclass(frozen=True)
class MetricsOptions(OptionGroup):
    metrics_addr: Annotated[
        str | None,
        option(
            "--metrics-addr",
            "HOST:PORT",
            f"Serve /metrics, /healthz and /readyz here, or `off`. [env: {_VARIABLE}]",
        ),
    ] = None

    def address(self) -> HostPort | None:
        flag = self.metrics_addr
        text = os.environ.get(_VARIABLE, "") if flag is None else flag
        if text.strip().lower() in ("", "off"):
            return None
        return HostPort.parse(text, _VARIABLE if flag is None else "--metrics-addr")
