"""What a host is shown, and what each profile lets it call."""

import json

import jsonschema_rs
import pytest

from netmesh.base.errors import NetMeshError
from netmesh.genesis.server import catalogue, check, listing
from netmesh.genesis.server.routes import ROUTES
from netmesh.genesis.server.tool import PROFILES
from tests.support.genesis_mcp import Tools

TOOLS = catalogue.tools()


def listed(directory, **config):
    return {tool["name"]: tool for tool in listing.definitions(Tools(directory, **config).session)}


def test_the_table_has_exactly_the_cores_routes():
    def tool_name(endpoint):
        name = endpoint.removeprefix("na_").removesuffix("_route").replace(".", "_")
        return name.replace("recognition_treaties_", "treaties_")

    core = {(rule, tool_name(endpoint)) for rule, endpoint in check.core_routes().items()}
    rosters = {("GET /nodes", "nodes_roster"), ("GET /attestations", "attestations_roster")}
    assert (len(core), len(ROUTES)) == (116, 118)
    assert {(route.rule, route.name) for route in ROUTES} == core | rosters


def test_the_check_fails_when_a_route_has_no_tool(tmp_path, monkeypatch):
    monkeypatch.setattr(check, "ROUTES", [each for each in ROUTES if each.rule != "GET /crl"])
    with pytest.raises(NetMeshError, match=r"differ from the tools': GET /crl$"):
        check.check(Tools(tmp_path).session)


def test_another_version_of_the_core_is_refused(monkeypatch):
    monkeypatch.setattr(check, "version", lambda _: "1.9.0")
    with pytest.raises(NetMeshError, match=r"pip install genesis-mesh==1\.8\.1"):
        check.require_core_version()


@pytest.mark.parametrize("missing", PROFILES)
def test_each_missing_profile_refuses_and_hides_every_tool_that_needs_it(
    tmp_path, scripted, missing
):
    config = scripted.config | {"profiles": [each for each in PROFILES if each != missing]}
    tools = Tools(tmp_path, **config)
    needing = {name for name, tool in TOOLS.items() if missing in tool.profiles}
    assert needing
    for name in needing:
        for error in (
            tools.error(name),
            *(tools.error(via, name=name) for via in ("gm_read", "gm_write", "gm_describe")),
        ):
            assert (error["code"], error["missing_profiles"]) == ("profile_required", [missing])
            assert missing in error["message"]
    assert scripted.requests == []
    assert listed(tmp_path, **config, tool_list="flat").keys() == TOOLS.keys() - needing
    assert needing.isdisjoint(listed(tmp_path, **config))
    pages = (tools.ok("gm_search", limit=100, offset=at) for at in range(0, len(TOOLS), 100))
    assert {tool["name"] for page in pages for tool in page["tools"]} == TOOLS.keys() - needing


def test_every_tool_needs_a_profile_and_no_read_dispatch_writes(tmp_path):
    tools = Tools(tmp_path)
    for name, tool in TOOLS.items():
        assert set() < tool.profiles <= set(PROFILES)
        wrong = "gm_read" if tool.profiles & {"write", "sign"} else "gm_write"
        assert tools.error(wrong, name=name)["code"] == "wrong_dispatch"
    assert tools.error("gm_read", name="gm_write")["code"] == "unknown_tool"


def test_the_default_list_is_small_even_with_every_profile(tmp_path):
    tools = listed(tmp_path)
    assert len(json.dumps(list(tools.values()))) < 20_000
    assert tools["gm_read"]["annotations"] == {"readOnlyHint": True}
    assert tools["gm_write"]["annotations"] == {"readOnlyHint": False, "destructiveHint": True}
    assert "gm_write" not in listed(tmp_path, profiles=["read", "verify", "operator", "local"])


def test_every_schema_is_valid_closed_and_takes_no_key_or_url(tmp_path):
    forbidden = {"url", "authority_url", "na_url", "private_key", "signing_key", "key_file"}
    for name, tool in listed(tmp_path, tool_list="flat").items():
        schema = tool["inputSchema"]
        jsonschema_rs.Draft202012Validator(schema)
        assert (schema["type"], schema["additionalProperties"]) == ("object", False), name
        body = schema["properties"].get("body", {}).get("properties", {})
        assert not {*schema["properties"], *body} & {*forbidden, "invite_token"}, name


def test_a_described_schema_admits_handles_where_records_go(tmp_path):
    described = Tools(tmp_path).ok("gm_describe", name="na_consensus_proof")
    assert (described["call_with"], described["profiles"]) == ("gm_write", ["operator", "write"])
    admits = jsonschema_rs.Draft202012Validator(described["input_schema"]).is_valid
    body = {"required_threshold": 1, "validator_sovereign_ids": ["a"], "votes": ["handle:1"]}
    assert admits({"body": body | {"justification_proof": "handle:2/proof"}})
    assert not admits({"body": body | {"justification_proof": "some text"}})
    schema = Tools(tmp_path).ok("gm_describe", name="gm_offline_genesis_verify_genesis")
    admits = jsonschema_rs.Draft202012Validator(schema["input_schema"]).is_valid
    assert admits({"genesis": "handle:1/genesis", "root_public_key": "handle:2/key"})


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("revoke a certificate", "na_admin_revoke_certificate"),
        ("Invitation", "na_admin_create_invite"),
        ("list treaties", "na_treaties_list_treaties"),
        ("rotate the authority key", "na_key_history_succession"),
        ("CRL", "na_crl_get_crl"),
        ("export evidence", "na_evidence_store_export"),
        ("na_grants_get_grant", "na_grants_get_grant"),
    ],
)
def test_search_finds_the_tool_for_a_task(tmp_path, query, wanted):
    found = Tools(tmp_path).ok("gm_search", query=query, limit=3)["tools"]
    assert wanted in [tool["name"] for tool in found]


def test_search_says_which_profiles_would_show_more(tmp_path):
    found = Tools(tmp_path, profiles=["read"]).ok("gm_search", query="invite")
    assert {"operator", "write"} <= set(found["more_with_profiles"])
