"""The Noise handshake. No other module touches the noiseprotocol library.

The pattern is IKpsk1, so the first message already proves the PSK. That message can be replayed:
a responder must not trust the keys until the initiator has used them.
"""

from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from noise.connection import Keypair, NoiseConnection
from noise.exceptions import NoiseValueError

_PATTERN = b"Noise_IKpsk1_25519_AESGCM_SHA256"


class NoiseError(Exception):
    """A handshake message did not authenticate. The handshake that read it is spent."""


class TrafficKeys(NamedTuple):
    sending: AESGCM
    receiving: AESGCM
    transcript: bytes
    """A hash that both ends share and that no other handshake has."""


class NoiseHandshake:
    """One end of one handshake: the initiator if `responder_key` is given, else the responder."""

    def __init__(
        self, secret: bytes, psk: bytes, prologue: bytes, responder_key: bytes | None = None
    ) -> None:
        self._noise = noise = NoiseConnection.from_name(_PATTERN)
        noise.set_psks(psk)
        noise.set_prologue(prologue)
        noise.set_keypair_from_private_bytes(Keypair.STATIC, secret)
        if responder_key is None:
            noise.set_as_responder()
        else:
            noise.set_as_initiator()
            noise.set_keypair_from_public_bytes(Keypair.REMOTE_STATIC, responder_key)
        noise.start_handshake()
        # The library discards this state, and the peer's key with it, when the handshake ends.
        self._state = noise.noise_protocol.handshake_state

    def write(self, payload: bytes) -> bytes:
        try:
            return bytes(self._noise.write_message(payload))
        except ValueError as error:  # a low-order point for a key
            raise NoiseError from error

    def read(self, message: bytes) -> bytes:
        try:
            return bytes(self._noise.read_message(message))
        except (InvalidTag, NoiseValueError, ValueError) as error:
            raise NoiseError from error

    @property
    def remote_key(self) -> bytes:
        return bytes(self._state.rs.public_bytes)

    def traffic_keys(self) -> TrafficKeys:
        protocol = self._noise.noise_protocol
        return TrafficKeys(
            AESGCM(protocol.cipher_state_encrypt.k),
            AESGCM(protocol.cipher_state_decrypt.k),
            self._noise.get_handshake_hash(),
        )
