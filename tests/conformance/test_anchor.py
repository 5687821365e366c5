"""`anchor credential`. The original's standard build has no other anchor command."""

import base64

import pytest

from tests.conformance.sides import KEY, ordered
from tests.support.cli import PSK

pytestmark = pytest.mark.conformance

MINT = (
    f"anchor credential mint --root {KEY} --issuer-identity provider.toml "
    f"--anchor-noise-pubkey {KEY} --psk-hex {PSK} --url"
)
INSPECT = "anchor credential inspect --credential"
URL = "https://anchor.example:8443/x/"
ADDED = ["credential_id", "capabilities"]
TIMES = ("nonce_expires_at", "psk_expires_at")


@pytest.fixture
def sides(sides):
    return sides.with_identities()


def assert_alike(theirs, ours, *wording):
    assert list(ours) == [*theirs, *ADDED]
    shared = {key: ours[key] for key in theirs}
    unlike = ("credential", "trust_domain", *TIMES, *wording)
    assert ordered(shared, wording=unlike) == ordered(theirs, wording=unlike)
    assert len({each[TIMES[1]] - each[TIMES[0]] for each in (theirs, ours)}) == 1


@pytest.mark.parametrize("flags", ["", "--invite-ttl-secs 60 --psk-ttl-secs 600"])
def test_mint_and_inspect(sides, flags):
    minted = sides.json(f"{MINT} {URL} --out c {flags}")
    assert_alike(*minted)
    for side, each in zip(sides, minted, strict=True):
        assert (side.home / "c").read_text() == each["credential"]
        assert (side.home / "c").stat().st_mode & 0o777 == 0o600
    for psk in ("", f"--psk-hex {PSK}", f"--psk-hex {KEY}"):
        assert_alike(*sides.json(f"{INSPECT} @c {psk}"))


@pytest.mark.parametrize(
    "line",
    [
        f"{MINT} {URL}",
        f"{MINT} {URL} --out c",
        f"{INSPECT} @absent",
        f"{INSPECT} secret --psk-hex {PSK}",
    ],
)
def test_inspect_target(sides, line):
    theirs, ours = sides.json(f"{line} --inspect-target")
    for each in (theirs, ours):
        each["identity"].pop("reason")
    assert ours == theirs


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (f"{MINT} http://localhost:8080", 0),
        (f"{MINT} http://[::1]:8080", 0),
        (f"{MINT} http://anchor.example", 2),
        (f"{MINT} wss://anchor.example", 2),
        (f"{MINT} {URL} --invite-ttl-secs 0", 2),
        (f"{MINT} {URL} --psk-ttl-secs 0", 2),
        (f"{MINT} {URL} --psk-file taken", 2),
        (f"{MINT} {URL} --out taken", 1),
        (f"{MINT} {URL} --out taken --force", 0),
        (f"{MINT.replace(f'--psk-hex {PSK}', '')} {URL}", 2),
        (f"{INSPECT} net-bootstrap:AAAA", 2),
        (f"{INSPECT} @absent", 2),
    ],
)
def test_exit_codes(sides, line, code):
    sides.write("taken", "something")
    assert sides.codes(line) == [code, code]


def test_only_the_originals_credential_holds_the_psk(sides):
    texts = [each["credential"].partition(":")[2] for each in sides.json(f"{MINT} {URL}")]
    signed = [base64.urlsafe_b64decode(text + "==") for text in texts]
    assert [bytes.fromhex(PSK) in each or PSK.encode() in each for each in signed] == [True, False]


def test_only_the_original_overwrites_its_issuer(sides):
    assert sides.codes(f"{MINT} {URL} --out provider.toml --force") == [0, 2]


def test_neither_reads_the_others_credential(sides):
    for side, other in zip(sides, reversed(sides.json(f"{MINT} {URL}")), strict=True):
        assert side.run(*INSPECT.split(), other["credential"]).code == 2
