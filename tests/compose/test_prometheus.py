"""The Prometheus files, judged by promtool, which `make journeys` provides."""

import pytest

from tests.images.engine import run

pytestmark = pytest.mark.containers


@pytest.mark.parametrize(
    "words",
    ["check config compose/prometheus/prometheus.yml", "test rules tests/compose/alerts_test.yml"],
)
def test_promtool_accepts(words):
    result = run("promtool", *words.split())
    assert result.code == 0, result.out + result.err
