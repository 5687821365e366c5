"""What is sent and what must come back, the same for every contender."""

import random
from collections.abc import Callable
from dataclasses import dataclass

SMALL = 64
MB = 1_000_000
BESIDE_BULK = "beside-bulk"
"""The option by which a job's workload is only the background of lone, small calls."""

_DISTINCT_ECHOES = 4096


def payload(size: int, seed: int = 0) -> bytes:
    """Hex digits, so that the same bytes can travel as JSON text."""
    return random.Random(seed).randbytes(size // 2).hex().encode()


@dataclass(frozen=True)
class Workload:
    in_flight: int
    request_size: int = SMALL
    reply_size: int = SMALL

    def exchanges(self) -> list[tuple[bytes, bytes]]:
        """Requests with their replies. Echoes differ, so a reply to the wrong call is caught."""
        if self.request_size != self.reply_size:
            return [(payload(self.request_size), payload(self.reply_size))]
        return [(payload(self.request_size, seed),) * 2 for seed in range(_DISTINCT_ECHOES)]

    def responder(self) -> Callable[[bytes], bytes]:
        if self.request_size == self.reply_size:
            return lambda request: request
        [(expected, reply)] = self.exchanges()
        return lambda request: reply if request == expected else request
