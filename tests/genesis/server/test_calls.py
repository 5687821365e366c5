"""Arguments, handles, outcomes, limits and secrets, through the real dispatch."""

import json

import pytest
from hypothesis import given, settings

from netmesh.crypto.identity import Identity
from netmesh.genesis.key_files import encode
from netmesh.genesis.server import handles
from netmesh.genesis.server.errors import ToolError
from netmesh.genesis.server.tool import PROFILES, Tool, closed
from tests.support.genesis_mcp import Tools, write_key
from tests.support.json_values import values

SUBJECT = {"subject_id": "someone", "roles": ["role:client"]}
TOKEN = "0a1b2c3d-the-configured-invite-token"
KEY = Identity.generate()


@pytest.fixture
def tools(authority, tmp_path):
    write_key(tmp_path / "node.key")
    with Tools(tmp_path, **authority.config(profiles=PROFILES, node_key_file="node.key")) as made:
        yield made


@pytest.fixture
def mocked(scripted, tmp_path):
    write_key(tmp_path / "a.key", KEY)
    operator = {"operator_key_file": "a.key", "operator_key_id": "a"}
    operator["authority_public_key"] = encode(bytes(32))
    node = {"node_key_file": "a.key", "invite_token": TOKEN}
    limits = {"max_input_bytes": 1024, "max_output_bytes": 2048}
    with Tools(tmp_path, **scripted.config, **operator, **node, **limits) as made:
        yield made


@pytest.mark.parametrize(
    ("name", "arguments", "field"),
    [
        ("na_admin_revoke_certificate", {}, "body"),
        ("na_admin_revoke_certificate", {"body": {}}, "body.cert_id"),
        (
            "na_admin_revoke_certificate",
            {"body": {"cert_id": "a", "reason": "VALUE"}},
            "body.reason",
        ),
        ("na_admin_create_invite", {"body": {"roles": ["role:client", "VALUE"]}}, "body.roles.1"),
        ("na_admin_create_invite", {"body": {"role": "VALUE"}}, "body.role"),
        ("na_evidence_store_search", {"query": {"limit": "VALUE"}}, "query.limit"),
        ("na_crl_get_crl", {"url": "VALUE"}, "url"),
        ("na_crl_get_crl", {"authority": "VALUE"}, "authority"),
        ("na_enrollment_request_join", {"body": {"invite_token": "VALUE"}}, "body.invite_token"),
        ("na_enrollment_request_join", {"invitation": {"token_id": "VALUE"}}, "invitation"),
        ("gm_read", {"name": "na_crl_get_crl", "arguments": "VALUE"}, "arguments"),
        *(
            ("na_treaties_get_treaty", {"path": {"treaty_id": value}}, "path.treaty_id")
            for value in ("", "..", ".", "a/VALUE", "%2e%2e", "a\\b", "a\nb")
        ),
        *(
            (
                "na_evidence_store_resource_head",
                {"path": {"resource_id": value}},
                "path.resource_id",
            )
            for value in ("../status", "a/./b", "a/..")
        ),
    ],
)
def test_a_bad_argument_is_named_without_its_value(mocked, scripted, name, arguments, field):
    error = mocked.error(name, **arguments)
    assert (error["code"], error["field"]) == ("invalid_arguments", field)
    assert error["message"].startswith(f"{field}: ")
    assert "VALUE" not in str(error)
    assert scripted.requests == []


def test_a_wrong_guess_is_told_the_right_names(mocked, scripted):
    assert mocked.error("na_admin_revoke_certificate", cert_id="a")["takes"] == [
        "body",
        "authority",
    ]
    scripted.reply(b'{"list": {"first": "VALUE", "second": 2}}')
    part = mocked.call("na_crl_get_crl")["handle"] + "/list/third"
    error = mocked.error("na_treaties_get_treaty", path={"treaty_id": part})
    assert error["message"].endswith("the fields there are: first, second")


def test_a_record_with_an_unknown_field_is_refused_and_not_sent(tools, authority):
    record = tools.ok("na_attestations_issue_attestation", body=SUBJECT)
    sent = len(authority.requests)
    for change, field in [
        ({"admin": True}, "admin"),
        ({"signatures": [record["signatures"][0] | {"note": 1}]}, "signatures.0.note"),
    ]:
        error = tools.error(
            "na_attestations_verify_attestation", body={"attestation": record | change}
        )
        assert (error["code"], error["field"]) == ("invalid_record", f"body.attestation.{field}")
    assert len(authority.requests) == sent


def test_handles_carry_records_and_their_parts(tools):
    issue = {"name": "na_attestations_issue_attestation", "arguments": {"body": SUBJECT}}
    made = tools.call("gm_write", **issue, handle_only=True)
    assert (made["outcome"], "result" in made) == ("ok", False)
    its = {"attestation_id": f"{made['handle']}/attestation_id"}
    stored = tools.call("gm_read", name="na_attestations_get_attestation", arguments={"path": its})
    assert stored["result"]["attestation"]["subject_id"] == "someone"
    assert stored["records"] == [f"{stored['handle']}/attestation"]
    for handle in ("handle:" + "0" * 16, "handle:typo", f"{made['handle']}/roles/7"):
        error = tools.error("na_attestations_get_attestation", path={"attestation_id": handle})
        assert (error["code"], error["field"]) == ("unknown_handle", "path.attestation_id")


@settings(max_examples=50)
@given(values)
def test_a_handle_gives_back_exactly_what_was_kept(value):
    table, text = handles.Handles(), json.dumps({"a/~b": [value]})
    resolved = table.resolve({"x": f"{table.keep(text)}/a~1~0b/0"}, 10**6)
    assert json.dumps(resolved) == json.dumps({"x": value})


@pytest.mark.parametrize(("bound", "size"), [("MAX_HANDLES", 2), ("MAX_BYTES", 4)])
def test_the_least_recently_used_handle_goes_first(monkeypatch, bound, size):
    monkeypatch.setattr(handles, bound, size)
    table = handles.Handles()
    first, second = table.keep("11"), table.keep("22")
    assert table.resolve(first, 99) == 11
    assert table.resolve([table.keep("33"), first], 99) == [33, 11]
    with pytest.raises(ToolError, match="expired"):
        table.resolve(second, 99)


def test_oversize_is_refused_and_never_cut(mocked, scripted):
    def attest(claims):
        return mocked.error("na_attestations_issue_attestation", body=SUBJECT | {"claims": claims})

    assert attest({"x": "x" * 1024})["code"] == "input_too_large"
    scripted.reply(json.dumps({"x": "x" * 1500}).encode())
    handle = mocked.call("na_crl_get_crl")["handle"]
    assert attest({"a": handle, "b": handle})["code"] == "input_too_large"
    assert len(scripted.requests) == 1
    scripted.reply(json.dumps({"x": "x" * 2048}).encode())
    read, written = mocked.error("na_crl_get_crl"), attest({})
    assert (read["code"], read["maybe_applied"]) == ("output_too_large", False)
    assert (written["code"], written["maybe_applied"]) == ("output_too_large", True)


def test_a_failure_on_the_way_is_no_denial_and_no_success(mocked, scripted):
    scripted.reply(b"<html>Sign in</html>", kind="text/html")
    assert mocked.error("na_crl_get_crl")["code"] == "authority_unavailable"
    scripted.answer = lambda _: b""
    lost = mocked.error("na_admin_create_invite")
    assert (lost["code"], lost["maybe_applied"]) == ("authority_unavailable", True)
    scripted.reply(b"Bad gateway", status=502, kind="text/plain")
    answer = mocked.call("na_admin_create_invite")
    assert (answer["outcome"], answer["maybe_applied"]) == ("rejected", True)


@pytest.mark.parametrize("status", [200, 403])
@pytest.mark.parametrize("secret", [TOKEN, encode(KEY.seed), KEY.seed.hex()], ids=range(3))
def test_a_reply_or_error_that_holds_a_secret_is_withheld(mocked, scripted, secret, status):
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in secret)
    scripted.reply(f'{{"echo": "{escaped}"}}'.encode(), status=status)
    answer = mocked.call("na_enrollment_request_join")
    assert json.loads(scripted.requests[0][3])["invite_token"] == TOKEN
    assert answer["error"]["code"] == "secret_withheld"
    assert secret not in str([answer, mocked.call("na_crl_get_crl", **{secret: 1})])


def test_an_unforeseen_error_shows_only_its_type(mocked, caplog):
    def run(call):
        raise ValueError(call.session.invite_token)

    mocked.session.tools = {"broken": Tool("broken", "", frozenset(), lambda: closed({}), run)}
    assert mocked.error("broken")["message"] == "broken failed with ValueError"
    assert "ValueError" in caplog.text
    assert TOKEN not in caplog.text


def test_a_signer_signs_only_for_the_tools_in_its_list(tmp_path):
    name = "gm_offline_freshness_issue_freshness_proof"
    write_key(tmp_path / "a.key")
    signers = {"signer_files": {"a": "a.key", "b": "a.key"}, "signer_permissions": {"a": [name]}}
    tools = Tools(tmp_path, **signers)
    schema = closed({"signer_ref": {"type": "string"}})
    tools.session.tools = {
        each: Tool(each, "", frozenset({"sign"}), lambda: schema, lambda call: bool(call.signer()))
        for each in (name, "other")
    }
    assert tools.ok(name, signer_ref="a")
    for tool, signer, offered in [(name, "b", ["a"]), (name, "a.key", ["a"]), ("other", "a", [])]:
        error = tools.error(tool, signer_ref=signer)
        assert (error["code"], error["signers"]) == ("signer_not_authorized", offered)


def test_an_authority_takes_only_its_allowed_tools(tmp_path, scripted):
    peer = {"url": scripted.url, "allowed_tools": ["na_crl_get_crl"]}
    tools = Tools(tmp_path, authorities={"peer": peer}, allow_http_loopback=True)
    assert tools.ok("na_crl_get_crl", authority="peer") == {}
    assert tools.error("na_health_health", authority="peer")["code"] == "authority_not_authorized"
    assert len(scripted.requests) == 1


def test_what_the_config_lacks_is_named(tmp_path, scripted):
    assert Tools(tmp_path).error("na_crl_get_crl")["key"] == "authority_url"
    tools = Tools(tmp_path, **scripted.config)
    assert tools.error("na_nodes_roster")["key"] == "operator_key_file"
    assert tools.error("na_enrollment_request_join")["key"] == "node_key_file"
    assert tools.error("na_edge_node_state", body={"cert_id": "a"})["key"] == "authority_public_key"


def test_status_compares_the_authority_with_its_pins(tools, authority, tmp_path):
    seen = tools.ok("gm_status")["authority"]
    assert (seen["ready"], set(seen["matches_pin"].values())) == (True, {True})
    with Tools(tmp_path, **authority.config(root_public_key=encode(bytes(32)))) as misled:
        assert misled.denied("gm_status")["authority"]["matches_pin"]["root_public_key"] is False


@pytest.mark.parametrize("shape", [lambda key: key[0] == "/", lambda key: "//" in key[1:]])
def test_an_agent_whose_key_has_slashes(authority, tmp_path, shape):
    nodes = (Identity(number.to_bytes(32)) for number in range(10_000))
    key = write_key(tmp_path / "n.key", next(n for n in nodes if shape(encode(n.entity_id))))
    node = {"node_key_file": "n.key", "invite_token": authority.invite(), "profiles": PROFILES}
    with Tools(tmp_path, **authority.config(**node)) as tools:
        tools.ok("na_enrollment_request_join")
        agent = {"agent_id": "a", "network_name": "testnet", "capabilities": ["x"]}
        tools.ok("na_discovery_register_agent", body=agent | {"endpoint": {"host": "a", "port": 1}})
        assert tools.ok("na_discovery_get_agent", path={"node_public_key": key})["agent_id"] == "a"
        tools.ok("na_discovery_delete_agent")
