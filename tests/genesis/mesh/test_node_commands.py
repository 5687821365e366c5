"""`genesis enroll`, `status` and `evidence`, and the commands that serve and call."""

import json
import subprocess
import sys

import pytest

from netmesh.genesis import key_files
from netmesh.genesis.mesh import reports
from netmesh.mcp.services_file import BrokenService, load_services
from tests.mcp.team import Team
from tests.support.cli import Cli
from tests.support.genesis import disposable_authority
from tests.support.genesis_mesh import Member, edge_invitation, limit_argument
from tests.support.in_process import Commands
from tests.support.mcp import SERVER, Running, read_lines, text_of, until

SHOP = """
import asyncio, pathlib, netmesh

@netmesh.tool
async def order(count: int) -> int:
    with pathlib.Path("orders").open("a") as orders:
        print(count, file=orders)
    if count == 0:
        await asyncio.Future()
    return count
"""


class Desk(Commands):
    """One state directory, `node`."""

    def genesis(self, verb, *more):
        return self.run(f"genesis {verb} --state-dir node", *more)

    def invite(self, authority):
        key = self.genesis("status").json()["node_public_key"]
        return edge_invitation(authority, key_files.decode(key, "the key"))

    def enroll(self, authority, token, *more):
        self.cli.write("token", token)
        root = f"file:{authority.out / 'root.pub'}"
        trust = ("--root-key", root, "--ca-file", authority.ca_file)
        return self.genesis("enroll", authority.url, *trust, "--token", "file:token", *more)


@pytest.fixture
def desk(tmp_path, monkeypatch, capsys):
    return Desk(Cli(tmp_path / "home"), monkeypatch, capsys)


def failed(result, code, cause):
    assert (result.code, cause in result.err) == (code, True), result.err


def test_a_node_enrolls_once_and_reports_its_standing(desk, authority):
    token = desk.invite(authority)
    first = desk.enroll(authority, f"\ufeff {token[:9]}\r\n{token[9:]}\r\n").json()
    again = desk.enroll(authority, "spent", "--poll-interval", "2s").json()
    assert (first["newly_enrolled"], first["poll_interval"], first["stale_after"]) == (
        True,
        10,
        300,
    )
    assert again == first | {"newly_enrolled": False, "poll_interval": 2}
    assert not [path for path, data in desk.files().items() if token.encode() in data]
    attestation = {"subject_id": first["node_sovereign_id"], "roles": ["role:client"]}
    authority.post("/admin/attestations", attestation | {"claims": {"capabilities": ["a/b"]}})
    status = desk.genesis("status").json()
    assert (status["state"], status["roles"]) == ("enrolled", ["role:client"])
    assert [(e["capabilities"], e["names_this_key"]) for e in status["attestations"]] == [
        (["a/b"], False)
    ]
    assert desk.genesis("evidence").json()["records"] == []
    authority.revoke(first["cert_id"])
    failed(revoked := desk.genesis("status"), 5, "needs a new identity")
    assert json.loads(revoked.out)["state"] == "revoked"


def test_a_mistake_is_named_and_costs_no_invitation(desk, authority):
    token, other_key = desk.invite(authority), key_files.encode(b"k" * 32)
    failed(desk.genesis("evidence"), 2, "is not enrolled")
    joins = authority.requests.count(("POST", "/join"))
    for flags, code, cause in (
        (("--root-key", other_key), 5, "do not descend from this root key"),
        (("--root-key", "abc"), 2, "unless it is file:PATH, must be an Ed25519 key"),
        (("--token", token), 2, "other users can see an argument"),
        (("--ca-file", "token"), 2, "not a readable PEM"),
        (("--stale-after", "11s"), 2, "at least twice the polling interval"),
        (("--poll-interval", "0"), 2, "at least 0.1 s"),
    ):
        failed(result := desk.enroll(authority, token, *flags), code, cause)
        assert token not in result.err
    plain_http = desk.genesis("enroll", "http://na.example", "--root-key", other_key)
    failed(plain_http, 2, "loopback only")
    assert authority.requests.count(("POST", "/join")) == joins
    failed(desk.enroll(authority, authority.invite()), 5, "with node_sovereign_id")
    failed(desk.enroll(authority, "unknown"), 5, "ask for a new invitation")
    assert desk.enroll(authority, token).json()["newly_enrolled"]
    failed(desk.enroll(authority, token, "--root-key", other_key), 2, "another authority")


def test_inspection_names_the_directory_its_key_and_its_authority(desk, authority):
    planned = desk.enroll(authority, "unread", "--inspect-target").json()
    assert (planned["authority"], planned["mode"]) == (authority.url, "remote")
    assert planned["identity"]["state"] == "unavailable"
    assert not (desk.home / "node").exists()
    desk.enroll(authority, desk.invite(authority)).json()
    before, asked = desk.files(), len(authority.requests)
    status, offline, upload = (
        desk.genesis(*words.split(), "--inspect-target").json()
        for words in ("status", "evidence", "evidence --upload")
    )
    assert [e["authority"] for e in (status, offline, upload)] == [
        authority.url,
        None,
        authority.url,
    ]
    assert (status["store"], status["identity"]["state"]) == (str(desk.home / "node"), "configured")
    assert (desk.files(), len(authority.requests)) == (before, asked)


def test_a_lost_certificate_is_adopted_by_its_id(desk, authority):
    lost = desk.enroll(authority, desk.invite(authority)).json()
    file = desk.home / "node/authority/genesis.json"
    file.write_text(newer := file.read_text().replace('"version":1', '"version":99'))
    failed(desk.genesis("status"), 3, "version")
    assert file.read_text() == newer
    file.unlink()
    failed(desk.enroll(authority, desk.invite(authority)), 5, "--adopt")
    found = desk.enroll(authority, "none", "--adopt", lost["cert_id"]).json()
    assert found["node_sovereign_id"] == lost["node_sovereign_id"]
    assert desk.genesis("status").json()["state"] == "enrolled"


def test_enrolling_waits_out_the_limit_on_joins_and_status_says_when_nobody_answers(desk, tmp_path):
    with disposable_authority(tmp_path / "authority") as authority:
        token, limiter = desk.invite(authority), authority.service.rate_limiter
        answers = iter([False, False, True])
        limiter.allow = lambda key, *_: next(answers) if key.startswith("join:") else True
        failed(desk.enroll(authority, token, "--wait", "0"), 3, "try again in a minute")
        assert desk.enroll(authority, token).json()["newly_enrolled"]
    failed(down := desk.genesis("status"), 6, "cannot reach the authority")
    assert json.loads(down.out)["state"] == "unknown"


@pytest.fixture(scope="module")
def team(tmp_path_factory, authority):
    with Team(tmp_path_factory.mktemp("team")) as team:
        team.maker, team.user = (
            Member(authority, team.home / name, team.join(name)).enroll()
            for name in ("maker", "user")
        )
        team.join("stranger")
        team.user.attest("clock/echo", "shop/order")
        yield team


def start(team, *words):
    argv = team.cli.argv(*words, "--bind", "127.0.0.1:0")
    running = Running(team.cli, argv, team.home / f"{words[0]}.log")
    team.callback(running.close)
    return running


def test_a_node_that_is_not_enrolled_imports_nothing_of_genesis(team):
    code = """if True:
        import sys, netmesh
        def double(n: int) -> int: return 2 * n
        with netmesh.BlockingMesh.joined("stranger", bind="127.0.0.1:0") as mesh:
            mesh.serve_tool(double, server="sums")
            print(mesh.call("sums/double", {"n": 2}))
        print([name for name in sys.modules if "genesis" in name or "nacl" in name])"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=team.home, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("4\n[]\n", "")


def test_wrap_governs_what_call_and_an_mcp_host_ask_for(team):
    provider = team.publish("maker", "clock", "--allow", "genesis:client", "--governed", "ec*")
    host = team.host("user", "--allow-capability", "clock/echo")
    called = team.run("call", "clock/echo", "--joined", "user", "--args", '{"message": "one"}')
    assert (text_of(called.json()), called.err) == ("one", "")
    assert text_of(host.invoke("clock/echo", message="two")) == "two"
    assert [each["arguments"]["message"] for each in provider.invocations()] == ["one", "two"]
    report = reports.verify(team.maker.home, team.maker.signer, 9)
    outcomes = [e["outcome"] for e in report["records"] if e["capability"] == "clock/echo"]
    assert (report["verified"], outcomes) == (True, ["success"] * 2)


def test_a_misspelt_pattern_leaves_no_tool_ungoverned(team):
    team.cli.write("shop.py", SHOP)
    terms = ("--name", "misspelt", "--governed", "odrer")
    provider = start(team, "serve", "shop.py", "--joined", "maker", *terms)
    ready = provider.next()
    assert (ready["tools"], ready["skipped"]) == ([], ["order"])
    assert "the governed pattern 'odrer' matches no tool" in provider.stderr


def test_a_killed_providers_call_leaves_evidence(team, authority, monkeypatch, capsys):
    team.cli.write("shop.py", SHOP)
    limit_argument(authority, "shop/order", "count", 3)
    terms = ("--allow-members", "--governed", "*", "--disclose", "count", "--disclose", "cuont")
    provider = start(team, "serve", "shop.py", "--joined", "maker", *terms)
    assert provider.next(), provider.stderr
    assert "'cuont' to disclose" in provider.stderr
    assert "'count'" not in provider.stderr
    host = team.host("user", "--allow-capability", "shop/order")
    assert "the authority denied the call" in text_of(host.invoke("shop/order", count=4))
    host.begin_invoke("shop/order", count=0)
    assert until(
        lambda: (team.home / "orders").exists() and read_lines(team.home / "orders") == [0]
    )
    provider.kill()
    commands = Commands(team.cli, monkeypatch, capsys)
    report = commands.json("genesis evidence --state-dir maker --upload --limit 1")
    [record] = report["records"]
    assert (record["outcome"], record["detail"]) == ("partial", "interrupted")
    assert (report["verified"], report["queued"], report["rejected"]) == (True, 0, 0)


def test_a_services_file_names_what_is_governed(tmp_path):
    entries = {
        "all": {"governed": True, "disclose": "amount"},
        "some": {"governed": ["pay*"]},
        "none": {"governed": False},
        "slip": {"governedTool": ["pay"]},
        "pointless": {"disclose": ["amount"]},
    }
    servers = {name: {"command": SERVER[0], **entry} for name, entry in entries.items()}
    file = Cli(tmp_path).write("services.json", json.dumps({"mcpServers": servers}))
    *sound, slip, pointless = load_services(file)
    assert [(each.rules.governed, each.rules.disclosed) for each in sound] == [
        (("*",), ("amount",)),
        (("pay*",), ()),
        ((), ()),
    ]
    assert slip == BrokenService("slip", "unknown key 'governedTool'; did you mean 'governed'?")
    assert "only by governed tools" in pointless.problem


def test_the_genesis_mcp_server_is_published_and_its_key_stays_home(team, authority):
    Member(authority, team.home / "boss", team.join("boss")).enroll("role:operator")
    server = ("--", "genesismesh-mcp", "--config", authority.config_file)
    own = ("--joined", "maker", "--allow", "genesis:operator", "--bind", "127.0.0.1:0")
    wrapped = Running(
        team.cli, team.cli.argv("wrap", "genesis", *own, *server), team.home / "g.log"
    )
    team.callback(wrapped.close)
    assert "gm_write" in wrapped.next()["tools"]
    order = {"name": "na_admin_create_invite", "arguments": {"body": {"roles": ["role:client"]}}}
    asked = ("call", "genesis/gm_write", "--args", json.dumps(order), "--joined")
    assert team.run(*asked, "boss").json()["structuredContent"]["result"]["token_id"]
    before = authority.requests.count(("POST", "/admin/invite"))
    assert team.run(*asked, "user").code != 0
    assert authority.requests.count(("POST", "/admin/invite")) == before
