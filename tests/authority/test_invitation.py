import textwrap

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from netmesh.authority.invitation import TOKEN_PREFIX, Token
from netmesh.authority.issuer import Issuer
from netmesh.authority.membership import Root
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity

ISSUER = Issuer(Identity(b"i" * 32), Root(b"p" * 32), Identity(b"o" * 32), "lab", ("a.test:1",))
TOKEN = ISSUER.invite(now=1000, life=60, uses=1, needs_approval=False, subject=None)
TEXT = TOKEN.text
ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
places = st.integers(len(TOKEN_PREFIX), len(TEXT) - 1)


@given(
    st.integers(8, 500),
    st.sampled_from(["\n", "\r\n", "\r", " \\\n  ", " "]),
    st.sampled_from(["{}", '"{}"', "'{}'", "`{}`", "<{}>", "\u201c{}\u201d", "\t{} \r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
)
def test_a_token_survives_the_ways_that_it_is_pasted_and_saved(width, gap, frame, encoding):
    text = frame.format(gap.join(textwrap.wrap(TEXT, width)))
    assume(text.isascii() or not encoding.endswith("e"))  # With no BOM, only ASCII is certain.
    assert Token.parse(text) == Token.from_file(text.encode(encoding)) == TOKEN


@given(places, st.sampled_from([*ALPHABET, "+", "/", "\u00e9", ""]), st.booleans())
def test_any_change_is_refused_without_being_repeated(place, letter, keeps_rest):
    changed = TEXT[:place] + letter + TEXT[place + 1 :] * keeps_rest
    if changed != TEXT:
        with pytest.raises(UsageError, match="cut short or altered") as refusal:
            Token.parse(changed)
        assert TEXT[13:21] not in str(refusal.value)


@given(st.binary(max_size=600), st.sampled_from([b"", TOKEN_PREFIX.encode()]))
def test_other_bytes_are_refused(data, prefix):
    with pytest.raises(UsageError, match="join token"):
        Token.from_file(prefix + data)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\ufeff\r\n", "empty"), (f"TOKEN={TEXT}", "other text"), (TEXT * 99, "over")],
    ids=["empty", "assignment", "huge"],
)
def test_a_refusal_names_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        Token.parse(text)


def test_no_representation_shows_a_secret():
    shown = repr(TOKEN) + repr(TOKEN.invitation)
    assert not any(each in shown for each in (TEXT[13:], repr(TOKEN.signed), repr(ISSUER.door_key)))
