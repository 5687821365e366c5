"""The `genesismesh-mcp` entry point."""

import argparse
import gc
import json
import os
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path

from netmesh.base import paths
from netmesh.base.errors import ExitCode, NetMeshError
from netmesh.base.text import printable
from netmesh.genesis.extra import require_genesis

PROGRAM = "genesismesh-mcp"


def main() -> None:
    parser = argparse.ArgumentParser(
        PROGRAM,
        description="Serve Genesis Mesh trust operations to an MCP host, over stdio.",
        epilog="Exit codes: 0 done, 1 the core is missing or does not fit, 2 a bad flag or config.",
    )
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="JSON config; without it, offline checks only"
    )
    parser.add_argument(
        "--check",
        action="store_true",
        help="check the config and the tools against the core, and exit; contacts no authority",
    )
    options = parser.parse_args()
    # A write that is cut short is as the authority or the workflow's journal left it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Imports and calls make many objects and few cycles, so frequent collections only cost time.
    gc.set_threshold(20_000)
    try:
        _run(options.config, check=options.check)
    except NetMeshError as error:
        print(f"{PROGRAM}: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    sys.exit(ExitCode.OK)


def _run(config_file: Path | None, *, check: bool) -> None:
    require_genesis()
    import asyncio

    from netmesh.base.loops import new_event_loop
    from netmesh.genesis.server import check as checks
    from netmesh.genesis.server.config import Config, load_config
    from netmesh.genesis.server.session import Session

    checks.require_core_version()
    config = load_config(paths.expand(config_file)) if config_file else Config()
    # Only the protocol, or the report, may reach stdout. Whatever else prints goes to stderr.
    stdout = os.dup(1)
    os.dup2(2, 1)
    with closing(Session(config)) as session:
        if check:
            with suppress(BrokenPipeError):
                os.write(stdout, json.dumps(checks.check(session), indent=2).encode() + b"\n")
            return
        from netmesh.genesis.server.app import serve

        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(serve(session, 0, stdout))
