"""Signed records whose bytes are fixed by the files of the Rust `net-mesh`.

A record declares its fields in order, each with a `struct` code. They are packed little-endian and
followed by an Ed25519 signature over the record's prefix and those bytes. `decode` is the only way
in from bytes, so a record in hand has a sound signature. Whom it is from is its reader's question.
"""

import functools
import struct
import typing
from typing import Annotated, Any, ClassVar, Self

import msgspec

from netmesh.base.errors import CredentialError, UsageError
from netmesh.crypto.identity import SIGNATURE_SIZE, Identity, is_signed_by

Key = Annotated[bytes, "32s"]
U8 = Annotated[int, "B"]
U32 = Annotated[int, "I"]
U64 = Annotated[int, "Q"]


class _Field(typing.NamedTuple):
    name: str
    packing: struct.Struct
    """Of the value, or of a list's length."""
    row: struct.Struct | None
    """A list is `Annotated[tuple[tuple[...], ...], length's code, row's codes]`."""


class Record(msgspec.Struct, frozen=True, kw_only=True):
    label: ClassVar[str]
    prefix: ClassVar[bytes] = b""
    lead: ClassVar[bytes] = b""
    """Constant bytes before the first field."""
    signer_field: ClassVar[str]

    signature: bytes = b""

    @property
    def signed_with(self) -> bytes:
        key: bytes = getattr(self, self.signer_field)
        return key

    def flaw(self) -> str | None:
        """What makes the fields meaningless, whoever signed them."""
        return None

    def signed_by(self, signer: Identity) -> Self:
        if signer.entity_id != self.signed_with:
            raise UsageError(
                f"this {self.label} must be signed by {self.signed_with.hex()}, "
                f"but the key is that of {signer.entity_id.hex()}"
            )
        if flaw := self.flaw():
            raise UsageError(f"cannot issue this {self.label}: {flaw}")
        return msgspec.structs.replace(self, signature=signer.sign(self.prefix + self._body()))

    def encode(self) -> bytes:
        return self._body() + self.signature

    @classmethod
    def decode(cls, data: bytes, *, was_verified: bool = False) -> Self:
        """`was_verified` is for bytes that this node verified, stored and found unchanged."""
        record, rest = cls.decode_first(data, was_verified=was_verified)
        if rest:
            raise CredentialError(f"the {cls.label} is damaged: it is too long")
        return record

    @classmethod
    def decode_first(cls, data: bytes, *, was_verified: bool = False) -> tuple[Self, bytes]:
        """The record at the start of `data`, and what follows it."""
        values: dict[str, Any] = {}
        at = len(cls.lead)
        try:
            for name, packing, row in _fields(cls):
                [value] = packing.unpack_from(data, at)
                at += packing.size
                if row:
                    value = tuple(row.iter_unpack(data[at : (at := at + value * row.size)]))
                values[name] = value
        except struct.error:
            at = len(data)
        signature = data[at : at + SIGNATURE_SIZE]
        if len(signature) < SIGNATURE_SIZE or not data.startswith(cls.lead):
            raise CredentialError(f"this is no {cls.label}, or it is cut short")
        record = cls(**values, signature=signature)
        if not (
            was_verified or is_signed_by(record.signed_with, signature, cls.prefix + data[:at])
        ):
            raise CredentialError(f"the {cls.label} is damaged: its signature does not verify")
        if flaw := record.flaw():
            raise CredentialError(f"the {cls.label} is unusable: {flaw}")
        return record, data[at + SIGNATURE_SIZE :]

    def _body(self) -> bytes:
        parts = [self.lead]
        for name, packing, row in _fields(type(self)):
            value = getattr(self, name)
            try:
                parts.append(packing.pack(len(value) if row else value))
                parts += [row.pack(*each) for each in value] if row else []
            except struct.error:
                raise UsageError(f"the {name} of a {self.label} is out of range") from None
        return b"".join(parts)


class Timed(typing.Protocol):
    @property
    def not_before(self) -> int: ...
    @property
    def not_after(self) -> int: ...


def exceeds(child: Timed, parent: Timed) -> bool:
    """Whether it is valid at some time when its parent is not."""
    return child.not_before < parent.not_before or child.not_after > parent.not_after


def window_flaw(record: Timed, longest: int) -> str | None:
    life = record.not_after - record.not_before
    if life <= 0:
        return "it ends before it begins"
    return f"it lasts longer than {longest // 86_400} days" if life > longest else None


@functools.cache
def _fields(kind: Any) -> list[_Field]:
    fields = []
    for name, hint in typing.get_type_hints(kind, include_extras=True).items():
        if codes := [struct.Struct(f"<{code}") for code in getattr(hint, "__metadata__", ())]:
            fields.append(_Field(name, codes[0], codes[1] if codes[1:] else None))
    return fields
