"""The long runs in the simulator: `python -m tests.stress schedules` and `... days`."""

import argparse
import gc
import sys
import traceback
from collections import Counter

from tests.stress.runs import DAY, run_days, run_schedule

_REPORT_EVERY = 250


def _schedules(first, count):
    totals, failed = Counter(), []
    for done, seed in enumerate(range(first, first + count), 1):
        try:
            totals += run_schedule(seed)
        except Exception:
            failed.append(seed)
            print(f"seed {seed} failed:\n{traceback.format_exc()}", flush=True)
        if done == 1:
            gc.freeze()  # Each schedule collects, and need not walk every module to do so.
        if done % _REPORT_EVERY == 0 or done == count:
            print(f"{done:,} schedules, {len(failed)} failed: {dict(totals)}", flush=True)
    if failed:
        sys.exit(f"failed: {failed}; repeat one with `schedules --first SEED --count 1`")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.stress", description=__doc__)
    runs = parser.add_subparsers(dest="run", required=True)
    schedules = runs.add_parser("schedules", help="Seeded schedules of faults.")
    schedules.add_argument("--first", type=int, default=0, metavar="SEED")
    schedules.add_argument("--count", type=int, default=10_000)
    days = runs.add_parser("days", help="One mesh for many days.")
    days.add_argument("--count", type=int, default=30)
    days.add_argument("--seconds", type=int, default=DAY, help="In a day, and in a membership.")
    options = parser.parse_args()
    if options.run == "days":
        print(dict(run_days(options.count, options.seconds)))
    else:
        _schedules(options.first, options.count)


if __name__ == "__main__":
    main()
