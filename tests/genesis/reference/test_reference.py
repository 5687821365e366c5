import json
import re
from dataclasses import replace
from pathlib import Path

import jsonschema_rs
import pytest

from netmesh.genesis import reference
from netmesh.genesis.key_files import encode, read_private
from netmesh.genesis.reference.coverage import TESTS
from netmesh.genesis.server import listing
from netmesh.genesis.server.errors import ToolError
from tests.support.genesis_mcp import Tools, write_key


@pytest.fixture
def session(tmp_path):
    with Tools(tmp_path, profiles=["verify"]) as tools:
        yield tools.session


def read(session, name):
    return json.loads(json.dumps(reference.read(session, f"genesis-mesh://{name}")))


def test_every_command_of_the_core_has_a_reference(session):
    pages = [reference.read(session, uri) for uri in read(session, "cli")]
    assert len(pages) == 137
    assert all(page["help"].startswith(f"Usage: {page['command']} ") for page in pages)
    page = read(session, "cli/trust/delegate/verify")
    assert page["command"] == "genesis-mesh trust delegate verify"
    assert "--agreement" in page["help"]


def test_every_model_has_a_schema_that_a_real_record_fits(session, authority):
    schemas = [reference.read(session, uri) for uri in read(session, "schema")]
    assert len(schemas) >= 120
    assert all(jsonschema_rs.meta.is_valid(schema) for schema in schemas)
    schema = read(session, "schema/genesis_mesh.models.genesis:GenesisBlock")
    assert schema == read(session, "schema/genesis_mesh.models%3AGenesisBlock")
    assert jsonschema_rs.is_valid(schema, authority.get("/genesis"))
    assert not jsonschema_rs.is_valid(schema, authority.get("/genesis") | {"more": 1})


@pytest.mark.parametrize(
    "name", ["", "contract", "errors/x", "cli/trust", "cli/../x", "schema/os:system", "schema/x"]
)
def test_anything_else_is_not_found(session, name):
    with pytest.raises(ToolError) as raised:
        read(session, name)
    assert raised.value.code == "not_found"


def test_coverage_tells_catalogued_from_executable_enabled_and_tested(session):
    report = read(session, "coverage")
    http, python, cli = (report["surfaces"][kind] for kind in ("http", "python", "cli"))
    assert (http["catalogued"], http["executable"], http["tested"]) == (116, 116, 116)
    assert 0 < http["enabled"] < 20
    assert (cli["catalogued"], python["executable"]) == (137, 125)
    assert {"keygen root", "proof canary"} <= set(cli["no_tool"])
    assert "genesis_mesh.crypto.signing:sign_data" in python["no_tool"]
    assert "sign" in report["disabled_profiles"]
    assert report["not_derivable"]
    assert all((Path(__file__).parents[3] / path).exists() for path in TESTS.values())


def test_coverage_follows_the_catalogue(session):
    tools = dict(session.tools)
    del tools["na_health_healthz"]
    tools["novel"] = replace(tools.pop("na_crl_get_crl"), name="novel")
    session.tools = tools
    http = read(session, "coverage")["surfaces"]["http"]
    assert (http["no_tool"], http["executable"], http["tested"]) == (["GET /healthz"], 115, 114)


def test_errors_rules_packages_and_compatibility_come_from_the_core(session, authority):
    errors = read(session, "errors")
    refusal = authority.request("GET", "/recognition-treaties/none")
    statuses = errors["authority"]["statuses_by_code"]
    assert statuses[refusal.body["error"]["code"]] == [refusal.status]
    assert len(statuses) >= 235
    assert {"profile_required", "invalid_record", "step_outcome_unknown"} <= set(errors["server"])
    rules = read(session, "rules")
    assert "block" in rules["closed_sets"]["genesis_mesh.trust.decision:TrustVerdict"]
    assert rules["signed_forms"]["BoundaryDecision"]["signature_field"] == "signature"
    packages = read(session, "packages")["packages"]
    assert "genesis_mesh.trust.treaty" in packages["genesis_mesh.trust"]["modules"]
    compatibility = read(session, "compatibility")
    assert compatibility["core_version"] == compatibility["supported_core_version"]


def test_no_resource_shows_a_secret_or_a_path(tmp_path, authority):
    write_key(tmp_path / "issuer.key")
    tool = "gm_offline_freshness_issue_freshness_proof"
    config = authority.config(
        signer_files={"issuer": "issuer.key"},
        signer_permissions={"issuer": [tool]},
        invite_token="an-invitation" * 3,
        workspace=".",
    )
    with Tools(tmp_path, **config) as tools:
        session = tools.session
        uris = [each.uri for each in reference.resources(session)]
        uris += [*read(session, "schema"), *read(session, "cli")]
        text = json.dumps([reference.read(session, uri) for uri in uris])
        shown = read(session, "configuration")
    seeds = [read_private(path).seed for path in (authority.key_file(), tmp_path / "issuer.key")]
    for secret in (config["invite_token"], *map(encode, seeds), *map(bytes.hex, seeds)):
        assert secret not in text
    assert not any(str(path) in text for path in (tmp_path, authority.out, "issuer.key"))
    assert shown["signer_permissions"] == {"issuer": [tool]}
    assert (shown["is_set"]["invite_token"], shown["is_set"]["node_key_file"]) == (True, False)


@pytest.mark.parametrize("prompt", reference.PROMPTS, ids=lambda prompt: prompt.name)
def test_a_prompt_names_real_tools_and_quotes_its_arguments(session, prompt):
    named = set(re.findall(r"\b(?:gm|na)_\w+", prompt.render({})))
    listed = {each["name"] for each in listing.definitions(session)} | {listing.WRITE.name}
    assert named - listed
    assert named <= session.tools.keys() | listed
    name = next(iter(prompt.arguments))
    assert prompt.render({name: 'a"\nb', "other": "x"}).endswith(f'\n{name}: "a\\"\\nb"')
