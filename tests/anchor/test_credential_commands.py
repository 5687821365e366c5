import base64
import json
import time
from contextlib import closing

import pytest

from netmesh.authority.browser import PREFIX, AnchorCard, BrowserCredential, CredentialRefused
from netmesh.authority.membership import Root
from netmesh.store.anchor_dir import AnchorDir, SavedCard
from netmesh.store.browser_ledger import BrowserLedger
from netmesh.store.state_dir import ensure_identity
from tests.support.cli import PSK
from tests.support.forked import ForkedCli, fork_server

CARD = AnchorCard("https://anchor.test", "11" * 32, "22" * 32, "33" * 16)
BROWSER = b"\x44" * 32


@pytest.fixture(scope="module")
def server():
    with fork_server() as started:
        yield started


@pytest.fixture
def home(tmp_path):
    directory = AnchorDir(tmp_path / "state")
    directory.card.write(SavedCard(CARD))
    ensure_identity(directory.issuer_path)
    return directory


@pytest.fixture
def run(tmp_path, server, home):
    cli = ForkedCli(tmp_path, server)
    return lambda line, *more: cli.run("anchor", "credential", *line.split(), *more)


def test_the_state_directory_and_the_capabilities_are_enough(run, home, tmp_path):
    grants = "--allow-capability Time/* --allow-capability subscribe:news"
    minted = run(f"mint --state-dir state {grants} --out c").json()
    credential = BrowserCredential.parse((tmp_path / "c").read_text())
    credential.require_for(CARD, [ensure_identity(home.issuer_path).entity_id])
    assert credential.text == minted["credential"]
    assert (tmp_path / "c").stat().st_mode & 0o777 == 0o600
    (tmp_path / "saved").write_text(f'"{credential.text}"\r\n', "utf-16")
    shown = run("inspect --credential @saved").json()
    assert (shown["status"], shown["capabilities"]) == ("ok", ["time/*", "subscribe:news"])
    assert credential.text not in json.dumps(shown)


def test_it_names_the_mesh_without_any_of_its_keys_and_allows_nothing_by_default(run, home):
    flags = f"--url {CARD.url} --anchor-noise-pubkey {CARD.key} --psk-hex {PSK}"
    result = run(f"mint {flags} --issuer-identity", home.issuer_path)
    text = result.json()["credential"]
    assert result.json()["capabilities"] == []
    assert "can call nothing" in result.err
    signed, root = (
        base64.urlsafe_b64decode(text.removeprefix(PREFIX) + "=="),
        Root(bytes.fromhex(PSK)),
    )
    for secret in (bytes.fromhex(PSK), root.identity.seed):
        assert secret not in signed
        assert secret.hex().encode() not in signed
    assert run(f"inspect --psk-hex {PSK} --credential", text).json()["trust_domain_matches"]
    other = home.path / "other.psk"
    other.touch(0o600)
    other.write_text("ab" * 32)
    report = run("inspect --psk-file", other, "--credential", text).json()
    assert report["trust_domain_matches"] is False


@pytest.mark.parametrize("by", ["--credential", "--id", "--browser"])
def test_a_revocation_holds_though_the_anchor_is_down(run, home, by):
    credential = BrowserCredential.parse(run("mint --state-dir state").json()["credential"])
    terms = credential.terms
    value = {"--credential": credential.text, "--id": terms.id, "--browser": BROWSER.hex()}[by]
    with closing(BrowserLedger(home.ledger_path)) as ledger:
        ledger.redeem(terms, BROWSER, time.time())
        assert run("revoke --state-dir state", by, value).json() == {
            "revoked": [{"credential_id": terms.id, "browser": BROWSER.hex()}],
            "anchor_running": False,
            "sessions_ended": 0,
        }
        with pytest.raises(CredentialRefused, match="revoked"):
            ledger.redeem(terms, BROWSER, time.time())


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("mint", "no anchor has run on"),
        (f"revoke --state-dir typo --id {'ab' * 16}", "no anchor has run on"),
        ("revoke --state-dir state", "give one of"),
        (f"revoke --state-dir state --browser {'ab' * 32}", "holds no credential"),
        ("mint --state-dir state --allow-capability time", "PROVIDER/TOOL"),
        (f"mint --state-dir state --root {'ab' * 32}", CARD.root),
        ("mint --state-dir state --psk-ttl-secs 999999999", "lifetimes"),
        ("mint --state-dir state --force --out state/anchor/issuer.toml", "would overwrite"),
        ("inspect --credential @net-bootstrap:hush", "not the credential"),
        ("inspect --credential net-bootstrap:hush", "cut short or altered"),
    ],
)
def test_bad_input_exits_2_and_repeats_no_credential(run, line, said):
    result = run(line)
    assert (result.code, result.out) == (2, "")
    assert said in result.err
    assert "hush" not in result.err
