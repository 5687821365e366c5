"""The dashboard asks only for what running nodes serve."""

import re
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.cli.nodes import Nodes, await_event
from tests.compose.dashboard import DASHBOARD, TARGETS
from tests.support.cli import Cli

METRICS = ("--metrics-addr", "127.0.0.1:0")


def scrape(node):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{node.ready['metrics']}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
        return [sample for family in families for sample in family.samples]


def test_every_metric_label_and_value_exists(tmp_path):
    with Nodes(Cli(tmp_path)) as nodes:
        operator = nodes.operator(*METRICS)
        device = nodes.device("device", *METRICS, *nodes.services())
        await_event(device, "service_started")
        nodes.cli.json("call", "tools/echo", "--joined", "op", "--args", '{"message": "hi"}')
        samples = scrape(operator) + scrape(device)

    for target in TARGETS:
        query = target["expr"]
        used = set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
        used.update(*(each.split(", ") for each in re.findall(r"by \((.*?)\)", query)))
        selectors = re.findall(r"(\w+)\{(.*?)\}", query)
        assert len(selectors) == len(re.findall(r"(netmesh|process)_", query)) > 0
        for name, matchers in selectors:
            exact = dict(re.findall(r'(\w+)="(.*?)"', matchers)).items()
            found = [s.labels for s in samples if s.name == name and exact <= s.labels.items()]
            assert found, query
            assert used <= {"instance", *found[0]}, query

    chooser = DASHBOARD["templating"]["list"][-1]["query"]
    assert set(re.findall(r"netmesh_\w+", chooser)) <= {each.name for each in samples}
