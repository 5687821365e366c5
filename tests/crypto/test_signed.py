from typing import ClassVar

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base.errors import CredentialError
from netmesh.crypto.identity import Identity
from netmesh.crypto.signed import SignedRecord

SIGNER = Identity(bytes(32))


class Note(SignedRecord, frozen=True):
    domain: ClassVar[str] = "note"
    text: str


class Cheque(Note, frozen=True):
    domain: ClassVar[str] = "cheque"


class RestrictedNote(Note, frozen=True):
    not_after: int = 0


@given(st.text(), st.data())
def test_a_record_verifies_until_any_bit_changes(text, data):
    signed = Note(text).signed_by(SIGNER)
    assert Note.verify(signed) == (SIGNER.entity_id, Note(text))
    altered = bytearray(signed)
    altered[data.draw(st.integers(0, len(signed) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    for bad in (bytes(altered), signed[: data.draw(st.integers(0, len(signed) - 1))]):
        with pytest.raises(CredentialError):
            Note.verify(bad)


@pytest.mark.parametrize("record", [Cheque("x"), RestrictedNote("x", not_after=1)])
def test_another_domain_or_an_unknown_field_is_refused(record):
    with pytest.raises(CredentialError):
        Note.verify(record.signed_by(SIGNER))


def test_an_identity_keeps_its_noise_key_and_hides_its_seed():
    identity = Identity.generate()
    assert Identity(identity.seed).noise_key == identity.noise_key != SIGNER.noise_key
    assert identity.seed.hex() not in repr(identity)
