"""The queries of the Grafana dashboard."""

import json
from pathlib import Path

DASHBOARD = json.loads((Path(__file__).parents[2] / "compose/grafana/netmesh.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
