import json
import math
import random
import subprocess
import sys

import pytest

# In a process of its own, because importing locust patches the whole of one.
MERGE = """
import json, sys
from locust.env import Environment
from loadtests.generator.tally import Tally

environment = Environment()
tally = Tally(environment)
for batch in json.load(sys.stdin):
    tally.row("rpc", "x").seconds += batch
    tally.flush()
entry = environment.stats.get("x", "rpc")
percentiles = [entry.get_response_time_percentile(n / 100) for n in range(100)]
print(json.dumps([entry.num_requests, entry.avg_response_time, percentiles]))
"""


def test_batches_keep_the_count_and_the_mean_and_never_flatter_a_percentile():
    rng = random.Random(1)
    batches = [[10 ** rng.uniform(-5, 1) for _ in range(size)] for size in (1, 0, 1999, 3000)]
    done = subprocess.run(
        [sys.executable, "-c", MERGE], input=json.dumps(batches), capture_output=True, text=True
    )
    count, mean, percentiles = json.loads(done.stdout)
    exact = sorted(seconds * 1000 for batch in batches for seconds in batch)
    assert (count, mean) == (5000, pytest.approx(math.fsum(exact) / 5000))
    for n, reported in enumerate(percentiles):
        assert 1 <= reported / exact[int(5000 * (n / 100))] <= 1.1
