"""How a browser and an anchor prove their keys to each other, in one offer and its answer.

The browser signs its offer, whose SDP names its DTLS certificate. The anchor answers with a value
that only the holder of the credential's anchor key can derive, from both SDPs. So the data channel
is bound to both keys. The WebSocket is sealed with keys from the same derivation, so that whoever
ends its TLS can neither read nor alter it.
"""

from hashlib import sha256
from typing import Annotated, NamedTuple

import msgspec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from netmesh.authority.browser import Terms
from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity

_Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class Hello(msgspec.Struct):
    """The body of `POST /rtc/offer`."""

    credential: str
    key: _Key
    challenge: _Key
    """An X25519 key for this connection alone."""
    signature: bytes
    sdp: str = ""
    """Empty if the page will use only the WebSocket."""

    def transcript(self, terms: Terms) -> bytes:
        text = f"{terms.anchor.key}{terms.id}{self.sdp}".encode()
        return b"netmesh browser offer v1\0" + self.key + self.challenge + text

    def __repr__(self) -> str:
        return "Hello(...)"


class Seal:
    """One direction of a WebSocket. The nonce counts its frames."""

    def __init__(self, key: bytes) -> None:
        self._cipher, self._count = AESGCM(key), -1

    def close(self, piece: bytes | memoryview) -> bytes:
        return self._cipher.encrypt(self._nonce(), piece, None)

    def open(self, frame: bytes) -> bytes:
        """Raises `InvalidTag`."""
        return self._cipher.decrypt(self._nonce(), frame, None)

    def _nonce(self) -> bytes:
        self._count += 1
        return self._count.to_bytes(12)


class Keys(NamedTuple):
    proof: bytes
    to_anchor: Seal
    to_browser: Seal

    @classmethod
    def derive(cls, secret: bytes, transcript: bytes, answer: bytes) -> "Keys":
        salt = sha256(transcript).digest() + sha256(answer).digest()
        keys = HKDF(SHA256(), 96, salt, b"netmesh browser session v1").derive(secret)
        return cls(keys[:32], Seal(keys[32:64]), Seal(keys[64:]))


class Agreement:
    """The anchor's half. It is made before a credential is spent, since it can refuse."""

    def __init__(self, anchor: Identity, challenge: bytes) -> None:
        own = [
            X25519PrivateKey.from_private_bytes(anchor.noise_secret),
            X25519PrivateKey.generate(),
        ]
        try:
            theirs = X25519PublicKey.from_public_bytes(challenge)
            self._secret = b"".join(key.exchange(theirs) for key in own)
        except ValueError:
            raise UsageError("the challenge is not a usable X25519 key") from None
        self.ephemeral = own[1].public_key().public_bytes_raw()
        self._anchor = anchor.entity_id

    def keys(self, transcript: bytes, sdp: str) -> Keys:
        return Keys.derive(self._secret, transcript, self._anchor + self.ephemeral + sdp.encode())
