"""Signed records: the signer's key, the record as MessagePack, then an Ed25519 signature.

The signature covers the record's domain, so a record of one kind never passes for another.
"""

from typing import ClassVar, Self

import msgspec

from netmesh.base.errors import CredentialError
from netmesh.base.ids import KEY_SIZE
from netmesh.crypto.identity import SIGNATURE_SIZE, Identity, is_signed_by


class SignedRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Unknown fields are refused, since a field that a reader skipped might be a restriction."""

    domain: ClassVar[str]

    def signed_by(self, signer: Identity) -> bytes:
        body = signer.entity_id + msgspec.msgpack.encode(self)
        return body + signer.sign(self._signed_bytes(body))

    @classmethod
    def verify(cls, data: bytes) -> tuple[bytes, Self]:
        """Return the signer's entity id and the record. The caller decides whom to trust."""
        body, signature = data[:-SIGNATURE_SIZE], data[-SIGNATURE_SIZE:]
        if not is_signed_by(body[:KEY_SIZE], signature, cls._signed_bytes(body)):
            raise CredentialError(f"the {cls.domain} is damaged or wrongly signed")
        return cls.peek(data)

    @classmethod
    def peek(cls, data: bytes) -> tuple[bytes, Self]:
        """`verify` without checking the signature, for a record that has passed already."""
        try:
            return data[:KEY_SIZE], msgspec.msgpack.decode(data[KEY_SIZE:-SIGNATURE_SIZE], type=cls)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            raise CredentialError(f"the {cls.domain} is damaged or wrongly signed") from error

    @classmethod
    def _signed_bytes(cls, body: bytes) -> bytes:
        return b"netmesh %b v1\0%b" % (cls.domain.encode(), body)
