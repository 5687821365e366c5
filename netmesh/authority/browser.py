"""The credential that lets one browser through one anchor.

Its text is `net-bootstrap:` and the base64url of a JSON object followed by the issuer's 64-byte
Ed25519 signature. It is JSON so that a page can read the anchor's URL and key from it unaided.
Whoever redeems it first keeps it, so it is a secret until then. It holds no key of the mesh.
"""

import os
import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple, Self
from urllib.parse import urlsplit

import msgspec

from netmesh.authority.pasted import LONGEST_TEXT, TextForm
from netmesh.base.address import HostPort
from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import CredentialError, UsageError
from netmesh.crypto.identity import SIGNATURE_SIZE, Identity, is_signed_by

PREFIX = "net-bootstrap:"
ID_SIZE = 16
TIME_TO_REDEEM = 900
LIFE = 30 * 86_400
LONGEST_LIFE = 730 * 86_400

_FORM = TextForm(PREFIX, "browser credential")
_DOMAIN = b"netmesh browser credential v1\0"
_Hex16 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
_Hex32 = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
_Time = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class CredentialRefused(CredentialError):
    """`refusal` is `expired`, `foreign`, `spent`, `revoked` or `ledger_full`."""

    def __init__(self, refusal: str, message: str) -> None:
        super().__init__(message)
        self.refusal = refusal


class AnchorCard(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How to reach an anchor and know it. All of it is public."""

    url: str
    key: _Hex32
    """Its X25519 key, `Identity.noise_key`."""
    root: _Hex32
    """The mesh's root, for people to compare. `key` and `trust_domain` are what is checked."""
    trust_domain: _Hex16


class BrowserRights(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Lists of names. A name that ends in `*` stands for all that start as it does."""

    capabilities: tuple[str, ...] = ()
    subscribe: tuple[str, ...] = ()
    publish: tuple[str, ...] = ()

    @property
    def grants(self) -> list[str]:
        return [
            *self.capabilities,
            *(f"subscribe:{name}" for name in self.subscribe),
            *(f"publish:{name}" for name in self.publish),
        ]

    def may_call(self, tool: ToolKey) -> bool:
        return _covers(self.capabilities, tool.path, tool.short_id, tool.cap_id)

    def may_subscribe(self, channel: str) -> bool:
        return _covers(self.subscribe, channel)

    def may_publish(self, channel: str) -> bool:
        return _covers(self.publish, channel)


class Terms(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Unknown fields are refused, since a field that a reader skipped might be a restriction."""

    id: _Hex16
    issuer: _Hex32
    anchor: AnchorCard
    redeem_by: _Time
    expires_at: _Time
    """When the browser that redeemed it loses it."""
    rights: BrowserRights
    game: str = ""
    """Set if it was issued to whoever asked."""


class BrowserCredential(NamedTuple):
    """One in hand has a sound signature. Whose it is, `require_for` decides."""

    terms: Terms
    signed: bytes

    @classmethod
    def mint(
        cls,
        issuer: Identity,
        anchor: AnchorCard,
        rights: BrowserRights,
        now: float,
        *,
        time_to_redeem: int = TIME_TO_REDEEM,
        life: int = LIFE,
        game: str = "",
    ) -> Self:
        if not (0 < time_to_redeem <= LONGEST_LIFE and 0 < life <= LONGEST_LIFE):
            raise UsageError(f"a credential's lifetimes are from 1 to {LONGEST_LIFE} seconds")
        terms = Terms(
            os.urandom(ID_SIZE).hex(),
            issuer.entity_id.hex(),
            anchor,
            int(now) + time_to_redeem,
            int(now) + life,
            rights,
            game,
        )
        body = msgspec.json.encode(terms)
        minted = cls(terms, body + issuer.sign(_DOMAIN + body))
        if len(minted.text) > LONGEST_TEXT // 2:  # Leaves room for the spaces of a wrapped copy.
            raise UsageError("the credential names too much; use patterns such as SERVER/*")
        return minted

    @classmethod
    def parse(cls, text: str) -> Self:
        """Raises `UsageError` if it is malformed or altered. No error repeats it."""
        return _FORM.read(text, cls._verify)

    @classmethod
    def _verify(cls, signed: bytes) -> Self:
        body, signature = signed[:-SIGNATURE_SIZE], signed[-SIGNATURE_SIZE:]
        terms = msgspec.json.decode(body, type=Terms)
        if not is_signed_by(bytes.fromhex(terms.issuer), signature, _DOMAIN + body):
            raise CredentialError("wrongly signed")
        return cls(terms, signed)

    @property
    def text(self) -> str:
        return _FORM.write(self.signed)

    def require_for(self, anchor: AnchorCard, issuers: Iterable[bytes]) -> None:
        """The URL is not compared, since one anchor may have several."""
        named = self.terms.anchor
        if bytes.fromhex(self.terms.issuer) not in issuers:
            flaw = "is from an issuer that this anchor does not trust"
        elif named.key != anchor.key:
            flaw = "is for another anchor"
        elif named.trust_domain != anchor.trust_domain:
            flaw = "is for another mesh, or older than this mesh's PSK"
        else:
            return
        raise CredentialRefused("foreign", f"the credential {flaw}; ask for a new one")

    def __repr__(self) -> str:
        return f"BrowserCredential({self.terms.id})"


def parse_anchor_url(text: str, what: str = "--url") -> str:
    """A URL that a secure page may fetch: https, or http on loopback."""
    url = text.strip()
    try:
        parts = urlsplit(url)
        host = HostPort(parts.hostname or "", parts.port or 0)
    except ValueError:
        raise UsageError(f"{what} is not a URL") from None
    if not host.host or not (
        parts.scheme == "https" or (parts.scheme == "http" and host.is_loopback)
    ):
        raise UsageError(f"{what} must be https://HOST, or http://localhost for development")
    if re.search(r"[^!-~]|[@?#\\]", url):
        raise UsageError(f"{what} must be ASCII, with no space, user name, query or fragment")
    return url


def _covers(patterns: tuple[str, ...], *names: str) -> bool:
    return any(
        name.startswith(pattern[:-1]) if pattern.endswith("*") else name == pattern
        for pattern in patterns
        for name in names
    )
