"""The options of commands that run until they are stopped."""

import os
from dataclasses import dataclass
from typing import Annotated

from netmesh.base.address import HostPort
from netmesh.cli.options import OptionGroup, option

_VARIABLE = "NET_MESH_METRICS_ADDR"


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
