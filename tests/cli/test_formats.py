"""Each output format, from commands that have a running mesh to report on."""

import json

import pytest
import yaml

from tests.cli.nodes import Nodes, await_event
from tests.support.cli import Cli
from tests.support.forked import ForkedCli, fork_server

# Each command, and a word that every format of its answer holds.
READS = {
    "node status --state-dir op": "ready",
    "invite status --state-dir op": "issued",
    "member ls --state-dir op": "laptop",
    "peer ls --state-dir op": "laptop",
    "daemon ls --state-dir op": "tools",
    "audit recent --state-dir op": "laptop",
    "cap show --state-dir op": "tools",
    "cap search echo --joined op": "tools/echo",
    'call tools/echo --joined op --args {"message":"hello"}': "hello",
    "log tail --no-follow --state-dir op": "Info",
}


@pytest.fixture(scope="module")
def forked(tmp_path_factory):
    home = tmp_path_factory.mktemp("formats")
    preloaded = ("netmesh.cli.consumer", "netmesh.node.mesh", "rich.table", "yaml")
    with Nodes(Cli(home)) as nodes, fork_server(*preloaded) as server:
        await_event(nodes.operator(*nodes.services()), "service_started")
        nodes.device("laptop")
        yield ForkedCli(home, server)


def keys(value):
    return list(value[0] if isinstance(value, list) else value)


@pytest.mark.parametrize(("line", "word"), READS.items())
def test_every_format_has_the_answer(forked, line, word):
    shown = {}
    for name in ("json", "ndjson", "yaml", "table", "text"):
        code, shown[name], err = forked.run(*line.split(), "--output", name)
        assert code == 0, err
        assert word in shown[name], name
    first = json.loads(shown["ndjson"].splitlines()[0])
    assert keys(json.JSONDecoder().raw_decode(shown["json"])[0]) == keys(first)
    assert keys(next(yaml.safe_load_all(shown["yaml"]))) == keys(first)
    assert not any(shown[name].startswith(("{", "[")) for name in ("yaml", "table", "text"))
