"""Run the compose deployment under load and faults, and check its records. See docs/soak.md."""

import argparse
import math
import secrets
import signal
import sys
import time
from pathlib import Path

import docker.errors
import msgspec

from loadtests.generator import options
from loadtests.soak import ROLES, ROUTES, report, schedule
from loadtests.soak.conductor import Conductor
from loadtests.soak.deployment import deployed
from loadtests.soak.history import History
from loadtests.soak.records import Call, Execution, Journal
from netmesh import UsageError
from netmesh.base.durations import parse_duration
from netmesh.cli.failures import INTERRUPTED
from netmesh_harness import CheckFailed, HarnessError

_CALM = 2.0
_QUICK_HOLD = 1.0


def _duration(text: str) -> float:
    try:
        return options.positive(str(parse_duration(text, "it")))
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m loadtests.soak", description=__doc__)
    add, length = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    length("--duration", type=_duration, default="30m", help="Default: 30m.")
    length("--quick", action="store_true", help="Each kind of fault once, and one eviction.")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="Default: a new one.")
    add("--pace", type=options.positive, default=10, help="Calls a second for each user: 10.")
    add("--users", type=options.count, default=1, help="On each route. Default: 1.")
    add("--membership-ttl", type=_duration, help="Default: 30s, and 10s with --quick.")
    add("--reports", type=options.writable_directory, default="build/soak", metavar="DIR")
    return parser.parse_args(arguments)


def _soak(chosen: argparse.Namespace, directory: Path) -> History:
    history = History()
    calls, executions = Journal(directory, Call), Journal(directory, Execution)
    variables = {
        "SOAK_RECORDS": str(directory),
        "SOAK_TTL": f"{chosen.membership_ttl or (10 if chosen.quick else 30):.0f}s",
        "SOAK_LOAD": f"--users {chosen.users * len(ROUTES)} --pace {chosen.pace}",
    }
    if chosen.quick:
        plan = schedule.sampler(chosen.seed, _QUICK_HOLD), math.inf, 0
    else:
        plan = schedule.halves(chosen.seed, chosen.duration / 10), chosen.duration, _CALM
    with deployed(variables) as deployment:
        try:
            Conductor(deployment, calls, history).play(*plan)
        except (CheckFailed, HarnessError, docker.errors.APIError) as error:
            history.mishaps.append(str(error))
        except KeyboardInterrupt:
            history.mishaps.append("the run was interrupted")
        history.ended = time.time()
        history.began = history.began or history.ended
        # In this order, every call that was acknowledged has its run.
        history.calls, history.executions = calls.read(), executions.read()
        history.logs = {role: deployment.log(role) for role in ROLES}
    return history


def main(arguments: list[str]) -> int:
    chosen = _parse(arguments)
    directory = Path(chosen.reports).absolute()
    print(f"Soaking with --seed {chosen.seed}. The records are in {chosen.reports}.", flush=True)
    history = _soak(chosen, directory)
    passed, verdict = report.verdict(history)
    text = "\n".join([f"Seed {chosen.seed}", *report.counts(history), "", *verdict, ""])
    print(f"\n{text}", end="")
    (directory / "report.txt").write_text(text)
    for role, log in history.logs.items():
        (directory / f"{role}.log").write_text(log)
    rest = msgspec.structs.replace(history, calls=[], executions=[], logs={})
    (directory / "history.json").write_bytes(msgspec.json.encode(rest))
    return 0 if passed else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main(sys.argv[1:]))
    except HarnessError as error:
        print(f"soak: {error}", file=sys.stderr)
        sys.exit(UsageError.exit_code)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
