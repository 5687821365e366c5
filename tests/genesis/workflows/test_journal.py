import json
import subprocess
import sys
import threading

import pytest

from netmesh.genesis.workflows import journal
from tests.genesis.workflows.rig import (
    ROLES,
    TREATIES,
    active_treaties,
    intercepting,
    lose_reply,
    lose_request,
    posts,
)
from tests.support.genesis import disposable_authority


@pytest.fixture(scope="module")
def second(tmp_path_factory):
    """Only one test here sends it anything."""
    with disposable_authority(tmp_path_factory.mktemp("b"), network="b", tls=False) as b:
        yield b


@pytest.fixture
def renewal(rig):
    arguments = {"operation_id": "renew", "treaty_id": rig.treaty()}
    rig.first.requests.clear()
    return arguments


def states(progress):
    return {name: step["state"] for name, step in progress["steps"].items()}


def fail_after(apply):
    apply()
    return 502


def test_a_finished_operation_is_answered_from_the_journal(rig, renewal):
    first = rig.flow("treaty_renew", **renewal)
    rig.first.stop()
    with rig.restarted() as t:
        again = t.call("gm_workflow_treaty_renew", **renewal)
        assert (again["result"], again["replayed"]) == (first, True)
        for name, change in (("treaty_renew", {"validity_hours": 1}), ("treaty_replace", {})):
            assert t.flow(name, "error", **renewal | change)["code"] == "operation_conflict"


@pytest.mark.parametrize("fault", [lose_reply, fail_after])
@pytest.mark.parametrize(
    ("route", "step"), [(TREATIES, "issue_treaty"), ("/revoke", "revoke_treaty")]
)
def test_a_step_whose_reply_was_lost_is_found_and_not_repeated(rig, renewal, fault, route, step):
    with intercepting(rig.first, route, fault):
        assert states(rig.flow("treaty_renew", "incomplete", **renewal))[step] == "unknown"
    with rig.restarted() as t:
        treaty = t.flow("treaty_renew", **renewal)["treaty"]
    assert active_treaties(rig.first) == [treaty]
    assert sum(method == "POST" for method, _ in rig.first.requests) == 2


def test_a_step_that_cannot_be_found_is_never_sent_again(rig, renewal):
    with intercepting(rig.first, TREATIES, lose_request):
        rig.flow("treaty_renew", "incomplete", **renewal)
    for _ in range(2):
        assert rig.flow("treaty_renew", "incomplete", **renewal)["error"]["step"] == "issue_treaty"
    assert states(rig.flow("operation_status", operation_id="renew")) == {"issue_treaty": "unknown"}
    assert posts(rig.first, TREATIES) == 1
    assert [each["treaty_id"] for each in active_treaties(rig.first)] == [renewal["treaty_id"]]


def test_a_refused_step_is_tried_again_and_a_done_one_is_not(rig, renewal):
    with intercepting(rig.first, "/revoke", lambda _: 429):
        assert states(rig.flow("treaty_renew", "incomplete", **renewal)) == {"issue_treaty": "done"}
    rig.flow("treaty_renew", **renewal)
    assert (posts(rig.first, TREATIES), len(active_treaties(rig.first))) == (1, 1)


def test_an_operation_that_changed_nothing_leaves_its_id_free(rig):
    with rig.restarted(invite_token="wrong" * 8) as t:
        assert t.flow("node_join", "error", operation_id="join")["http_status"] == 403
        rig.first.stop()
        assert not t.flow("node_join", "error", operation_id="join")["maybe_applied"]
        assert t.flow("operation_status", "error", operation_id="join")["field"] == "operation_id"
    rig.first.start()
    with rig.restarted(invite_token=(token := rig.first.invite())) as t:
        t.flow("node_join", operation_id="join", validity_hours=1)
    assert not any(token in path.read_text() for path in rig.directory.glob("state/*/*"))


def test_a_lost_join_does_not_spend_a_second_invitation(rig):
    with intercepting(rig.first, "/join", lose_reply):
        rig.flow("node_join", "incomplete", operation_id="join", invitation=rig.invitation())
    again = rig.flow("node_join", "incomplete", operation_id="join", invitation=rig.invitation())
    assert (again["error"]["code"], posts(rig.first, "/join")) == ("step_outcome_unknown", 1)


def test_longer_workflows_resume_where_they_stopped(rig):
    proof = {"operation_id": "proof", "issuer": "b"}
    with intercepting(rig.second, "/revoke", lose_reply):
        rig.flow("proof_remote", "incomplete", **proof)
    assert rig.flow("proof_remote", **proof)["bundle"]["pre_revocation"]["accepted"]
    mesh = {"operation_id": "mesh", "fleet": "all", "roles": ROLES}
    with intercepting(rig.second, TREATIES, lose_reply):
        rig.flow("fleet_mesh", "incomplete", **mesh)
    assert len(rig.flow("fleet_mesh", **mesh)["issued"]) == 2
    rig.execute_at(rig.second)
    archive = {"operation_id": "archive", "authority": "b"}
    with intercepting(rig.second, "/archives", lose_reply):
        rig.flow("audit_archive", "incomplete", **archive)
    assert rig.flow("audit_archive", **archive)["archive"]["archive_id"]
    assert posts(rig.second, TREATIES) == posts(rig.second, "/admin/evidence/archives") == 1


SERVER = """
import json, pathlib, sys
from tests.support.genesis_mcp import Tools
config, arguments = json.loads(sys.argv[1])
Tools(pathlib.Path(), **config).call("gm_workflow_treaty_renew", **arguments)
"""


def test_a_server_killed_during_a_step_excludes_others_and_is_then_resumed(rig, renewal):
    profiles, state = ["local", "operator", "read", "write"], str(rig.directory / "state")
    config = rig.first.config(profiles=profiles, workflow_state_dir=state)
    applied, killed = threading.Event(), threading.Event()

    def hold(apply):
        apply()
        applied.set()
        killed.wait(60)
        return 504

    command = [sys.executable, "-c", SERVER, json.dumps([config, renewal])]
    with intercepting(rig.first, TREATIES, hold), subprocess.Popen(command) as server:
        try:
            assert applied.wait(60)
            assert rig.flow("treaty_renew", "error", **renewal)["code"] == "operation_running"
        finally:
            server.kill()
            server.wait()
            killed.set()
    assert [rig.flow("treaty_renew", **renewal)["treaty"]] == active_treaties(rig.first)
    assert posts(rig.first, TREATIES) == 1


def test_without_a_usable_journal_nothing_is_sent(rig, renewal, monkeypatch):
    with rig.restarted(workflow_state_dir=None) as t:
        assert t.flow("treaty_renew", "error", **renewal)["key"] == "workflow_state_dir"
    with rig.restarted(workflow_state_dir="node.key") as t:
        assert "workflow_state_dir" in t.flow("treaty_renew", "error", **renewal)["message"]
    outside = rig.flow("treaty_renew", "error", **renewal | {"operation_id": "../x"})
    assert outside["field"] == "operation_id"
    file = rig.directory / "state/operations/renew.json"
    file.parent.mkdir(parents=True)
    for text in ('{"version": 2}', "{"):
        file.write_text(text)
        message = rig.flow("treaty_renew", "error", **renewal)["message"]
        assert ("upgrade" in message, file.read_text()) == (text != "{", text)
    monkeypatch.setattr(journal, "MAX_OPERATIONS", 1)
    full = rig.flow("treaty_renew", "error", **renewal | {"operation_id": "more"})
    assert (full["code"], rig.first.requests) == ("journal_full", [])
