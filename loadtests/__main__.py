"""Run each kind of user in turn, headless: `python -m loadtests [USER...] [OPTION...]`.

Without a flag that names a mesh, the load goes to a new one on loopback. Other options go to
locust: see `locust -f loadtests/locustfile.py --help`. AuthorityUser runs alone, and only by name.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from loadtests import launch
from loadtests.bench.processes import ChildError
from loadtests.generator import attachment, options
from netmesh import UsageError
from netmesh.cli.failures import INTERRUPTED

_USERS = ("RpcUser", "StreamUser", "ChurnUser", "McpUser")
_AUTHORITY = "AuthorityUser"
_DEFAULTS = ("--users", "16", "--spawn-rate", "100", "--run-time", "3s")


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m loadtests", description=__doc__, allow_abbrev=False)
    parser.add_argument(
        "--reports", type=options.writable_directory, default="build/loadtest", metavar="DIR"
    )
    parser.add_argument("--request", help=argparse.SUPPRESS)
    parser.add_argument("--authority-config", help=argparse.SUPPRESS)
    options.add_sizes(parser)
    attachment.add_options(parser)
    return parser.parse_known_args(arguments)[0]


def _stages(users: list[str], chosen: argparse.Namespace) -> Iterator[tuple[str, list[str]]]:
    """A name and flags for each run. Sizes run apart, so that none holds back another's rate."""
    for user in users:
        name = user.removesuffix("User").lower()
        if user == "RpcUser" and chosen.request is None:
            yield from ((f"{name}-{size}", [f"--sizes={size}", user]) for size in chosen.sizes)
        else:
            yield name, [user]


def _run(command: list[str]) -> int:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as locust:
        try:
            return locust.wait()
        except KeyboardInterrupt:
            locust.wait()  # It has had the Ctrl-C too, and is writing its reports.
            raise
        finally:
            locust.terminate()


def _check(users: list[str], flags: list[str]) -> int:
    """Have one process check every user's settings, with no traffic and no reports."""
    with tempfile.TemporaryDirectory() as unused:
        checking = [options.CHECK_ONLY, "--processes=0", f"--reports={unused}"]
        return _run([*launch.locust(), *flags, *checking, *users])


def _load_authority(flags: list[str]) -> int:
    chosen = _parse(flags)
    config = chosen.authority_config
    with nullcontext(config) if config else launch.new_authority() as config:
        own = [f"--authority-config={config}", f"--reports={Path(chosen.reports, 'authority')}"]
        return _run([*launch.locust("authority.py"), *_DEFAULTS, *flags, *own])


def main(arguments: list[str]) -> int:
    if _AUTHORITY in arguments:
        return _load_authority([word for word in arguments if word != _AUTHORITY])
    users = [word for word in arguments if word in _USERS] or list(_USERS)
    passed_on = [word for word in arguments if word not in _USERS]
    chosen = _parse(passed_on)
    own_mesh = bool(attachment.given(chosen))
    failed = []
    with nullcontext([]) if own_mesh else launch.echo_mesh(with_tool="McpUser" in users) as target:
        common = [*_DEFAULTS, *target, *passed_on]
        # A lone user's first stage is check enough.
        if len(users) > 1 and (status := _check(users, common)):
            return status
        for name, flags in _stages(users, chosen):
            print(f"\n== {name}", flush=True)
            reports = f"--reports={Path(chosen.reports, name)}"
            command = [*launch.locust(), *common, reports, *flags]
            status = _run(command)
            if status == UsageError.exit_code:
                return status
            if status:
                failed.append(name)
    outcome = f"Failed: {', '.join(failed)}" if failed else "Passed"
    print(f"\n{outcome}. The reports are in {chosen.reports}.")
    return 1 if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main(sys.argv[1:]))
    except ChildError as error:
        sys.exit(f"what was to be loaded did not start: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
