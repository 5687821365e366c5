"""Starting locust, and a mesh on loopback for it to load.

Importing locust patches the whole process, so it only ever runs as a child of this one.
"""

import csv
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from loadtests import echo
from loadtests.bench.processes import free_port, started
from loadtests.echo import mcp_server


def locust(file: str = "locustfile.py") -> list[str]:
    """The command for a headless run. With `--processes`, its master listens on loopback only."""
    port = free_port()
    return [
        *(sys.executable, "-m", "locust", "--headless", "--only-summary"),
        f"--locustfile={Path(__file__).with_name(file)}",
        *("--master-bind-host=127.0.0.1", f"--master-bind-port={port}", f"--master-port={port}"),
    ]


@contextmanager
def echo_mesh(*, with_tool: bool) -> Iterator[list[str]]:
    """Yield the flags that point locust at a new echo provider, and at a `wrap` beside it."""
    with tempfile.TemporaryDirectory() as directory, ExitStack() as children:
        provider = [sys.executable, "-m", echo.__name__, directory]
        children.enter_context(started(provider)).receive()
        config = str(Path(directory, echo.CONFIG))
        if with_tool:
            wrap = [sys.executable, "-m", "netmesh", "wrap", "echo", "--bind", "127.0.0.1:0"]
            wrap += ["--config", config, "--profile", "default", "--"]
            wrap += [sys.executable, "-m", mcp_server.__name__]
            children.enter_context(started(wrap)).receive()
        yield ["--mesh-config", config, "--mesh-profile", "default"]


@contextmanager
def new_authority() -> Iterator[str]:
    """Yield the path of a new Genesis authority's MCP config."""
    with tempfile.TemporaryDirectory() as directory:
        # What is measured is the authority, not its limit on one address.
        serve = ["env", "NA_RATE_LIMIT_ADMIN_PER_MINUTE=10000000", sys.executable, "-m", "netmesh"]
        serve += ["genesis", "authority", "serve", "--bind", "127.0.0.1:0"]
        serve += ["--state-dir", f"{directory}/state", "--bootstrap-out", f"{directory}/out"]
        with started(serve, group=True) as authority:
            yield authority.receive()["mcp_config"]


def read_report(directory: Path, table: str = "stats") -> list[dict[str, str]]:
    """The rows of a CSV file that `--reports` wrote."""
    with (directory / f"locust_{table}.csv").open(newline="") as file:
        return list(csv.DictReader(file))
