"""The commands as members of a managed mesh, in real processes."""

import json

import pytest

from tests.mcp.team import Team
from tests.support.cli import PSK
from tests.support.mcp import text_of

HI = ("--args", '{"message": "hi"}')


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    with Team(tmp_path_factory.mktemp("team")) as team:
        team.maker = team.join("maker")
        team.default = team.cli.data_dir / "nodes" / "default"
        team.user = team.join("user", team.default)
        team.provider = team.publish("maker", "My Clock", "--allow-members")
        team.publish("maker", "private")
        yield team


def test_a_member_calls_by_name_with_no_flags(team):
    assert team.provider.wrapped["service"] == "my-clock"
    assert text_of(team.run("call", "my-clock/echo", *HI).json()) == "hi"
    search = team.run("cap", "search")
    assert search.err == ""
    assert [(row["cap_id"], row["service"], row["member"]) for row in search.json()] == [
        (team.provider.cap("my-clock/echo"), "my-clock", "maker")
    ]
    refused = team.run("call", "private/echo", *HI)
    assert (refused.code, "no provider that admits" in refused.err) == (3, True)


def test_the_owner_sees_both_servers_and_the_operator_can_call_too(team):
    ambiguous = team.run("call", team.provider.cap("echo"), *HI, "--joined", "maker")
    assert (ambiguous.code, team.provider.cap("private/echo") in ambiguous.err) == (2, True)
    assert text_of(team.run("call", "my-clock/echo", *HI, "--joined", "operator").json()) == "hi"


def test_a_pin_requested_by_name_holds_the_providers_key(team):
    host = team.host(team.default)
    cap_id = team.provider.cap("my-clock/echo")
    assert cap_id in text_of(host.call("net_request_pin", cap_id="my-clock/echo"))
    [pin] = json.loads(team.pins.path.read_text())["pins"]
    assert (pin["state"], pin["entity_id"]) == ("pending", team.maker.entity_id.hex())
    team.pins.approve(cap_id)
    assert text_of(host.invoke("my-clock/echo", message="hi")) == "hi"


def test_removal_ends_the_commands_of_a_member(team):
    team.join("leaver")
    running = [team.publish("leaver", "brief"), team.host("leaver")]
    team.wait(team.operator.remove("leaver"))
    for each in running:
        assert (each.wait(), "removed" in each.stderr) == (5, True)


def test_the_plan_shows_the_directory_and_ignores_the_profile(team):
    team.cli.write("other.toml", f'[default]\npsk_hex = "{PSK}"\nidentity = "absent"')
    inspect = ("cap", "search", "--inspect-target")
    plan = team.cli.json(*inspect, "--joined", "maker", "--config", "other.toml")
    assert (plan["joined"], plan["provenance"]["mode"]) == (str(team.home / "maker"), "flag")
    assert plan["target"]["node_id"] == team.operator.identity.node_id
    assert plan["ignored_profile_remote_defaults"]
    assert team.cli.json(*inspect)["joined"] == str(team.default)
    assert team.cli.run(*inspect, "--config", "other.toml").code == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (["cap", "search", "--joined", "maker", "--identity", "x"], "conflicts with --identity"),
        (["wrap", "x", "--joined", "maker", "--listen", "--", "x"], "conflicts with --listen"),
        (["call", "a/b", "--joined", "nowhere"], "has joined no mesh"),
    ],
)
def test_a_bad_choice_is_named(team, line, cause):
    code, _, err = team.cli.run(*line)
    assert (code, cause in err) == (2, True)


def test_the_deadline_covers_the_wait_for_the_operator(tmp_path):
    with Team(tmp_path) as team:
        team.join("user")
        team.stop_operator()
        code, _, err = team.run("call", "a/b", "--joined", "user", "--timeout", "1s")
    assert (code, "before the operator answered" in err) == (7, True)
