"""The config file, and the `aggregator` commands against a real node."""

import pytest

from netmesh.base.errors import UsageError
from netmesh.store.aggregator_files import Template, load_config
from tests.cli.nodes import refused
from tests.support.cli import PSK

CONFIG = '[[template]]\nname = "Site"\nsource_subnet = "3.7"\nfold_kinds = ["0x0001"]\n'


@pytest.mark.parametrize("text", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    (path := tmp_path / "a.toml").write_bytes(text.encode())
    assert load_config(path).templates == {"site": Template(0x03070000, None, (1,), 10.0)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\noperator = [1]", "line 2: unknown key 'operator'; try: operators"),
        ('operators = ["alice"]', "line 1: each of operators must be"),
        ('readers = "everyone"', "line 1: readers must be a list"),
        ('[template]\nname = "a"', r"line 1: start each template with \[\[template"),
        (CONFIG + CONFIG, "line 5: there are two templates"),
        (CONFIG + "replica_count = 2", "unknown key 'replica_count'"),
        (CONFIG + "summary_interval_ms = 1", "from 100"),
        (CONFIG.replace("0x0001", "2"), "fold_kinds must be"),
        (CONFIG.replace('"3.7"', "3.7"), "source_subnet must be in quotes"),
        ('[[group]]\nname = "a"\nreplica_count = true', "from 1 to 16"),
        ("[[group]]", "name must be"),
        ("version = 2", "upgrade"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, text, cause):
    (path := tmp_path / "a.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        load_config(path)


def test_up_refuses_a_bad_file_before_it_makes_anything(nodes):
    refused(nodes.run("bad", "up --aggregators", nodes.cli.write("bad.toml", "[")), 2, "line 1")
    assert not (nodes.cli.home / "bad").exists()


def test_a_listed_operator_runs_groups_on_a_remote_node_and_they_survive_a_kill(nodes):
    cli = nodes.cli
    boss = cli.identity("boss")
    cli.identity("stranger")
    text = f'operators = ["{boss["public_key_hex"]}"]\n[[template]]\nname = "all"\n'
    flags = ["--aggregators", cli.write("a.toml", text), *nodes.services()]
    flags += ["--psk-from", f"file:{cli.write('psk', PSK)}"]
    node = nodes.up("host", *flags)
    target = node.ready["node_id"]

    def remotely(who, line, group="aggregator"):
        peer = "--node-addr", node.ready["bind"], "--node-pubkey", node.ready["public_key"]
        keys = "--node-id", target, "--psk-hex", PSK, "--identity", f"{who}.toml"
        return cli.run(group, *line.split(), *peer, *keys)

    assert nodes.json("host", "aggregator inspect")["aggregator_installed"] is False
    spawn = "spawn --name Main --template all --replica-count 2"
    refused(remotely("stranger", spawn), 5, "not an operator")
    refused(remotely("boss", "tail", group="log"), 5, "not an operator")
    assert remotely("boss", spawn).json()["replica_count"] == 2
    assert remotely("boss", "scale --name main --template all --replica-count 3").code == 0
    node.kill()
    node = nodes.up("host", *flags)
    [group] = remotely("boss", "ls --remote").json()["groups"]
    assert (group["name"], group["healthy_count"], group["replica_count"]) == ("main", 3, 3)
    nodes.until("host", lambda _: nodes.json("host", "cap show")["capabilities"] == ["tools"])
    [summary] = remotely("boss", f"query {target} --kind capabilities --fresh").json()["summaries"]
    assert (sum(count for _, count in summary["buckets"]), summary["load"]["nodes"]) == (1, 2)
    assert "reserved=0" in nodes.run("host", "aggregator inspect --output table").out
    assert nodes.json("host", f"aggregator query {target} --kind 3")["summary_count"] == 1
    assert nodes.json("host", "aggregator remove --name main")["replica_count"] == 0
    assert nodes.json("host", "aggregator ls")["groups"] == []
