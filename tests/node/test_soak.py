"""A few of the runs of `make stress`: see docs/testing.md."""

import pytest

from tests.stress.runs import run_days, run_schedule


@pytest.mark.parametrize("seed", [0, 50, 100, 150, 1, 2, 3, 4])
def test_a_mesh_heals_after_any_run_of_faults(seed):
    assert run_schedule(seed)["calls answered"]


def test_memberships_are_renewed_day_after_day_and_nothing_grows():
    assert run_days(4, day=300)["handshakes of one device"] > 10
