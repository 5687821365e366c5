"""The Prometheus files, judged by promtool, which `make journeys` provides."""

import json

import pytest

from tests.compose.dashboard import TARGETS
from tests.images.engine import run

pytestmark = pytest.mark.containers


@pytest.mark.parametrize(
    "words",
    ["check config compose/prometheus/prometheus.yml", "test rules tests/compose/alerts_test.yml"],
)
def test_promtool_accepts(words):
    result = run("promtool", *words.split())
    assert result.code == 0, result.out + result.err


def test_promtool_accepts_the_dashboards_queries(tmp_path):
    queries = [each["expr"].replace("$__rate_interval", "1m") for each in TARGETS]
    rules = [{"record": f"query_{number}", "expr": each} for number, each in enumerate(queries)]
    path = tmp_path / "rules.yml"
    path.write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    result = run("promtool", "check", "rules", path)
    assert f"SUCCESS: {len(queries)} rules" in result.out, result.out + result.err
