import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from netmesh.anchor.grants import parse_grants
from netmesh.authority.browser import (
    PREFIX,
    AnchorCard,
    BrowserCredential,
    CredentialRefused,
    parse_anchor_url,
)
from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import UsageError
from netmesh.contracts.names import tool_id
from netmesh.crypto.identity import Identity

ISSUER = Identity(bytes(32))
CARD = AnchorCard("https://anchor.example", "11" * 32, "22" * 32, "33" * 16)
MINTED = BrowserCredential.mint(ISSUER, CARD, parse_grants(["time/now"]), 1000)


def test_a_page_reads_it_as_json_before_the_signature():
    signed = base64.urlsafe_b64decode(MINTED.text.removeprefix(PREFIX) + "==")
    terms = json.loads(signed[:-64])
    assert (terms["anchor"]["url"], terms["anchor"]["key"]) == (CARD.url, CARD.key)
    assert terms["rights"]["capabilities"] == ["time/now"]
    assert MINTED.text[20:60] not in repr(MINTED)


def test_a_quoted_and_wrapped_copy_reads_the_same():
    text = MINTED.text
    assert BrowserCredential.parse(f'\ufeff "{text[:70]}\r\n  {text[70:]}"\n') == MINTED


@given(st.integers(0, len(MINTED.signed) - 1), st.integers(1, 255))
def test_any_changed_byte_is_refused(at, mask):
    signed = bytearray(MINTED.signed)
    signed[at] ^= mask
    with pytest.raises(UsageError, match="cut short or altered"):
        BrowserCredential.parse(MINTED._replace(signed=bytes(signed)).text)


@given(st.text() | st.binary().map(lambda data: MINTED._replace(signed=data).text))
def test_other_text_is_a_usage_error(text):
    with pytest.raises(UsageError):
        BrowserCredential.parse(text)


@pytest.mark.parametrize(
    ("card", "issuer", "why"),
    [
        (CARD, bytes(32), "issuer"),
        (replace(CARD, key="44" * 32), ISSUER.entity_id, "another anchor"),
        (replace(CARD, trust_domain="44" * 16), ISSUER.entity_id, "another mesh"),
    ],
)
def test_it_is_foreign_to_any_other_anchor(card, issuer, why):
    MINTED.require_for(replace(CARD, url="https://alias.example"), [ISSUER.entity_id])
    with pytest.raises(CredentialRefused, match=why) as refused:
        MINTED.require_for(card, [issuer])
    assert refused.value.refusal == "foreign"


@pytest.mark.parametrize(
    ("patterns", "allowed"),
    [
        ([], False),
        (["*"], True),
        ([" Time/* "], True),
        (["time/getTime"], True),
        (["time/get*"], True),
        ([f"{ISSUER.node_id:#x}/getTime"], True),
        ([f"{ISSUER.node_id}/time/*"], True),
        (["time/get", "tim/*", "timer/*", "7/*"], False),
    ],
)
def test_it_may_call_only_what_it_names(patterns, allowed):
    tool = ToolKey(ISSUER.entity_id, "time", tool_id("getTime"))
    assert parse_grants(patterns).may_call(tool) is allowed


def test_channel_rights_are_apart_from_each_other_and_from_calls():
    rights = parse_grants(["*", "subscribe:news/*", "publish:chat"])
    names = ["news/a", "newsroom", "chat"]
    assert [*map(rights.may_subscribe, names)] == [True, False, False]
    assert [*map(rights.may_publish, names)] == [False, False, True]


@pytest.mark.parametrize("pattern", ["", "time", "time*", "*/now", "a b/c"])
def test_a_doubtful_pattern_is_refused(pattern):
    with pytest.raises(UsageError):
        parse_grants([pattern])


@pytest.mark.parametrize(
    "url",
    ["http://a.example", "wss://a", "a", "https://", "https://a:x", "https://u@a", "https://a?b"],
)
def test_a_url_that_a_page_cannot_use_is_refused(url):
    with pytest.raises(UsageError):
        parse_anchor_url(url)
