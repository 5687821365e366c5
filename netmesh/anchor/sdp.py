"""The little of an SDP offer that an anchor reads, and its answer. Candidates are never read."""

import re
import secrets
from collections.abc import Sequence
from typing import NamedTuple

from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.base.limits import KIB

MAX_PIECE = 64 * KIB
"""The largest data channel message, either way."""
SCTP_PORT = 5000

_MEDIA = "UDP/DTLS/SCTP webrtc-datachannel"


class Offer(NamedTuple):
    mid: str
    fragment: str
    fingerprint: str
    sctp_port: int

    @classmethod
    def parse(cls, sdp: str) -> "Offer":
        lines = sdp.replace("\r\n", "\n").split("\n")

        def value(name: str, pattern: str) -> str:
            for line in reversed(lines):  # The media section's overrides the session's.
                if match := re.fullmatch(f"a={name}:{pattern}", line):
                    return match[1]
            raise UsageError(f"the SDP has no usable a={name}")

        media = [line for line in lines if line.startswith("m=")]
        if len(media) != 1 or not re.fullmatch(f"m=application [0-9]+ {_MEDIA}", media[0]):
            raise UsageError("the SDP must offer a data channel and nothing else")
        value("setup", "(actpass|active)")
        offer = cls(
            value("mid", "([!-~]{1,32})"),
            value("ice-ufrag", "([A-Za-z0-9+/]{4,256})"),
            value("fingerprint", "(?i:sha-256 ((?:[0-9A-F]{2}:){31}[0-9A-F]{2}))"),
            int(value("sctp-port", "([0-9]{1,5})")),
        )
        if not 0 < offer.sctp_port < 2**16:
            raise UsageError("the SDP has no usable a=sctp-port")
        return offer

    def answer(
        self, fragment: str, password: str, fingerprint: str, addresses: Sequence[HostPort]
    ) -> str:
        lines = [
            "v=0",
            f"o=- {secrets.randbits(62)} 1 IN IP4 0.0.0.0",
            "s=-",
            "t=0 0",
            "a=ice-lite",
            f"a=group:BUNDLE {self.mid}",
            f"m=application 9 {_MEDIA}",
            "c=IN IP4 0.0.0.0",
            f"a=mid:{self.mid}",
            f"a=ice-ufrag:{fragment}",
            f"a=ice-pwd:{password}",
            f"a=fingerprint:sha-256 {fingerprint}",
            "a=setup:passive",
            f"a=sctp-port:{SCTP_PORT}",
            f"a=max-message-size:{MAX_PIECE}",
            *(f"a={candidate(each, rank)}" for rank, each in enumerate(addresses)),
            "a=end-of-candidates",
        ]
        return "".join(f"{line}\r\n" for line in lines)


def candidate(address: HostPort, rank: int = 0) -> str:
    priority = 126 << 24 | (65535 - rank) << 8 | 255
    return f"candidate:{rank + 1} 1 udp {priority} {address.host} {address.port} typ host"
