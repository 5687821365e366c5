import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh import Contact, UsageError
from netmesh.base.address import HostPort

KEY = bytes(range(32))
hosts = st.ip_addresses().map(str) | st.just("tools.example")


@given(hosts, st.integers(0, 65535), st.integers(0, 2**64 - 1))
def test_a_contact_survives_being_printed_wrapped_and_upper_cased(host, port, node_id):
    contact = Contact(HostPort(host, port), node_id, KEY)
    text = str(contact).upper()
    assert Contact.parse(f" {text[:40]}\r\n{text[40:]}\n") == contact


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("127.0.0.1:1", "NODE_ID@HOST:PORT#PUBLIC_KEY"),
        (f"x@127.0.0.1:1#{KEY.hex()}", "node id"),
        (f"1@127.0.0.1#{KEY.hex()}", "HOST:PORT"),
        (f"1@127.0.0.1:65536#{KEY.hex()}", "HOST:PORT"),
        (f"1@127.0.0.300:1#{KEY.hex()}", "HOST:PORT"),
        (f"1@::1:1#{KEY.hex()}", r"\[IPV6\]:PORT"),
        ("1@127.0.0.1:1#abcd", "64 hex digits, not 4"),
    ],
)
def test_a_bad_contact_is_refused_with_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        Contact.parse(text)


@given(st.text(), st.text(), st.text())
def test_any_text_parses_or_is_a_usage_error(node_id, address, key):
    for text in (f"{node_id}@h:1#{KEY.hex()}", f"1@{address}#{KEY.hex()}", f"1@h:1#{key}"):
        with contextlib.suppress(UsageError):
            assert Contact.parse(str(contact := Contact.parse(text))) == contact
