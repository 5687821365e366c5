"""Ids derived from an entity id (an Ed25519 public key), and their text forms."""

import hashlib
import re

from netmesh.base.errors import UsageError

KEY_SIZE = 32
NAMING_A_MEMBER = (
    "To admit a member, give the entity_id that `net-mesh member ls` shows, not its name or node_id"
)


def node_id(entity_id: bytes) -> int:
    return _short_id(entity_id, b"net-node-id-v1")


def origin_hash(entity_id: bytes) -> int:
    """The id that `--allow` takes. Identity files call it the operator id."""
    return _short_id(entity_id, b"net-origin-v1")


def _short_id(entity_id: bytes, domain: bytes) -> int:
    return int.from_bytes(hashlib.blake2s(entity_id, key=domain).digest()[:8], "little")


def fingerprint(public_key: bytes) -> str:
    return hashlib.sha256(public_key).digest()[:8].hex(":").upper()


def format_id(value: int) -> str:
    return f"0x{value:016x}"


def parse_id(text: str, what: str) -> int:
    """Read a 64-bit id, decimal or `0x` hex. `what` names the value in the error."""
    digits = text.strip().lower()
    if re.fullmatch(r"0x[0-9a-f]{1,16}", digits):
        return int(digits, 16)
    if re.fullmatch(r"[0-9]{1,20}", digits) and int(digits) < 2**64:
        return int(digits)
    raise UsageError(f"{what} must be a 64-bit id, in decimal or as 0x and up to 16 hex digits")


def parse_hex(text: str, what: str, size: int = KEY_SIZE) -> bytes:
    """Read `size` bytes of hex. The text may be a secret, so the error never repeats it."""
    digits = "".join(text.split()).lower().removeprefix("0x")
    if not re.fullmatch(r"[0-9a-f]*", digits):
        raise UsageError(f"{what} must be {2 * size} hex digits, but holds other characters")
    if len(digits) != 2 * size:
        raise UsageError(f"{what} must be {2 * size} hex digits, not {len(digits)}")
    return bytes.fromhex(digits)


def parse_principal(text: str, what: str) -> int | bytes:
    """Read a caller's name: a 64-digit entity id or a 64-bit origin hash."""
    longest_origin_hash = len(str(2**64))
    try:
        if len(text.strip()) > longest_origin_hash:
            return parse_hex(text, f"{what}, as an entity id,")
        return parse_id(text, f"{what}, as an origin hash,")
    except UsageError as error:
        raise UsageError(f"{error}. {NAMING_A_MEMBER}") from None
