"""Measure netmesh beside its peers, and print Markdown.

Exits 1 if one of our own calls fails or is wrong. A missed target is printed, and is no failure.
"""

import argparse
import contextlib
import importlib
import os
import pkgutil
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from loadtests.bench import keys, machine, network, sections
from loadtests.bench.processes import ChildError, output_of
from loadtests.bench.trials import Bench

_SECTIONS = {
    module.name: importlib.import_module(f"{sections.__name__}.{module.name}")
    for module in pkgutil.iter_modules(sections.__path__)
}

_PACKAGES = {"ip": "iproute2", "openssl": "openssl"}
"""Programs that every run needs, with their Debian packages."""


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(_SECTIONS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="one short run, for development")
    parser.add_argument("--peers", type=Path, required=True, help="the peers' virtual environment")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.sections if name not in _SECTIONS]:
        parser.error(f"no section {unknown[0]!r}; choose from {', '.join(_SECTIONS)}")
    arguments.sections = arguments.sections or list(_SECTIONS)
    return arguments


def _check_setup(bench: Bench, chosen: list[str]) -> None:
    needed = _PACKAGES.copy()
    for section in chosen:
        needed |= getattr(_SECTIONS[section], "PACKAGES", {})
    if missing := [package for program, package in needed.items() if not shutil.which(program)]:
        sys.exit(f"bench: programs are missing; run `apt-get install {' '.join(missing)}`")
    if not network.is_untouched():
        sys.exit("bench: this needs a new network namespace, with no way out; use `make bench`")
    if output_of(bench.peers / "python", "-VV") != output_of(sys.executable, "-VV"):
        sys.exit(f"bench: {bench.peers.parent} has another Python than ours; delete it")


@contextlib.contextmanager
def _scratch_home() -> Iterator[None]:
    """Keep the user's profiles, pins and proxies from every process that the run starts."""
    with tempfile.TemporaryDirectory(prefix="netmesh-bench-") as home, contextlib.chdir(home):
        path, root = os.environ["PATH"], str(Path(__file__).parents[2])
        os.environ.clear()
        os.environ.update(PATH=path, HOME=home, LANG="C.UTF-8", PYTHONPATH=root)
        yield


def _run(bench: Bench, chosen: list[str]) -> None:
    _check_setup(bench, chosen)
    network.raise_loopback()
    with _scratch_home():
        keys.create()
        machine.describe(bench)
        for name in chosen:
            began = perf_counter()
            try:
                _SECTIONS[name].run(bench)
            except ChildError as error:
                bench.failures.append(f"{name}: {error}")
            print(f"bench: {name} took {perf_counter() - began:.0f} s", file=sys.stderr)


def main() -> None:
    arguments = _parse()
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for ending in (signal.SIGTERM, signal.SIGHUP):  # These must unwind too, to end the children.
        signal.signal(ending, signal.default_int_handler)
    bench = Bench(arguments.peers.absolute() / "bin", arguments.quick)
    try:
        _run(bench, arguments.sections)
    except ChildError as error:
        bench.failures.append(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    if bench.failures:
        sys.exit("\n".join(f"bench: FAILED: {failure}" for failure in bench.failures))


if __name__ == "__main__":
    main()
