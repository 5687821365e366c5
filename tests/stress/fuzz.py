"""Fuzz each parser with atheris: `make fuzz`. What it finds is saved in build/fuzz."""

import argparse
import hashlib
import logging
import multiprocessing
import os
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["netmesh"]):
    from tests.stress import parsers

_OUT = Path("build/fuzz")


def _fuzz(name, seconds, scratch):
    """libFuzzer ends the process that it runs in, and writes to its stderr."""
    tempfile.tempdir = scratch
    logging.disable(logging.WARNING)
    (corpus := _OUT / name).mkdir(exist_ok=True)
    with (_OUT / f"{name}.log").open("w") as log:
        for output in (1, 2):
            os.dup2(log.fileno(), output)
    with parsers.opened(name) as (feed, sound):
        for data in sound:
            (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)
        limits = [f"-max_total_time={seconds}", "-max_len=8192", "-timeout=20"]
        flags = [*limits, f"-artifact_prefix={corpus}-", "-print_final_stats=1"]
        atheris.Setup([sys.argv[0], *flags, str(corpus)], feed)
        atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stress.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"Some of: {', '.join(parsers.TARGETS)}.")
    parser.add_argument("--seconds", type=int, default=30, help="For each target.")
    options = parser.parse_args()
    if unknown := set(options.targets).difference(parsers.TARGETS):
        parser.error(f"there is no target {min(unknown)}; see --help")
    _OUT.mkdir(parents=True, exist_ok=True)
    failed = False
    for name in options.targets or parsers.TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            child = multiprocessing.get_context("fork").Process(
                target=_fuzz, args=(name, options.seconds, scratch)
            )
            child.start()
            child.join()
        log = _OUT / f"{name}.log"
        runs = re.search(r"executed_units: (\d+)", log.read_text(errors="replace"))
        verdict = f"FAILED: see {log}" if child.exitcode else "nothing found"
        print(f"{name}: {int(runs[1]) if runs else 0:,} inputs, {verdict}", flush=True)
        failed |= bool(child.exitcode)
    sys.exit(failed)


if __name__ == "__main__":
    main()
