"""What passes and what fails, in one process and with a master and a worker."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from loadtests import launch

UPPER = ("--service=upper", "--request=abc", "--expect=ABC")


@pytest.fixture
def both_ways(locust, start_faulty):
    """The outcome and the provider of a lone run and of a distributed one, made side by side."""

    def run(*flags):
        def one(mode):
            provider = start_faulty()
            return locust(*mode, *provider.flags, *flags, "RpcUser"), provider

        with ThreadPoolExecutor() as pool:
            return list(pool.map(one, ([], ["--processes=1"])))

    return run


def test_a_sound_run_passes_and_counts_what_the_provider_ran(both_ways):
    flags = ["--users=4", "--pace=1000", "--min-rps=0.01", "--max-p99=60000"]
    for outcome, provider in both_ways(*UPPER, *flags):
        assert outcome.status == 0, outcome.log
        row, total = outcome.rows()
        assert (row["Name"], row["Average Content Size"]) == ("upper 3 B", "3.0")
        assert int(row["Request Count"]) == int(total["Request Count"]) == provider.calls > 0
        assert (outcome.reports / "locust.html").exists()
        for text in (outcome.log, *(file.read_text() for file in outcome.reports.iterdir())):
            assert provider.psk.hex() not in text


def test_one_wrong_reply_fails(both_ways):
    for outcome, _ in both_ways("--service=wrong_once", "--users=2", "--sizes=64"):
        assert (outcome.status, outcome.errors) == (1, {"wrong reply"})
        assert outcome.rows()[0]["Failure Count"] == "1"


def test_a_provider_that_dies_fails_even_if_the_run_ends_before_the_call_does(both_ways):
    for outcome, _ in both_ways("--service=die", "--users=2", "--request-timeout=1.8"):
        assert outcome.status == 1
        assert "no reply within the --request-timeout of 1.8 s" in outcome.errors


def test_no_requests_fails(both_ways):
    for outcome, _ in both_ways("--users=0"):
        assert outcome.status == 1
        assert "no rpc request was made" in outcome.log


def test_each_missed_threshold_is_named_and_fails(both_ways):
    limits = ["--min-rps 1000", "--min-mbps 1", *(f"--max-p{n} 0.001" for n in (50, 95, 99))]
    for outcome, _ in both_ways(*UPPER, *" ".join(limits).split()):
        assert (outcome.status, outcome.errors) == (1, set())
        assert [limit for limit in limits if f"misses {limit}\n" not in outcome.log] == []


def test_a_worker_that_is_killed_fails_the_run(faulty):
    base = launch.locust()
    flags = ["--master", "--users=1", "--pace=50", *faulty.flags, *UPPER, "RpcUser"]
    quiet = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([*base, *flags], **quiet) as master,
        subprocess.Popen([*base, "--worker"], **quiet) as worker,
    ):
        try:
            while not faulty.calls:
                assert master.poll() is None
                time.sleep(0.02)
            worker.kill()
            master.terminate()
            log = master.communicate()[1]
        finally:
            master.kill()
            worker.kill()
    assert master.returncode == 1
    assert "left without its last results" in log
