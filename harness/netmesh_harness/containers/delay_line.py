"""Makes a TUN device that hands each packet back late: `python3 -c SOURCE NAME SECONDS`.

This runs in the routers' container, in place of netem, which some kernels lack. It returns once the
device exists, and a child of it carries the packets until the container ends.
"""

import fcntl
import os
import select
import struct
import sys
from collections import deque
from time import monotonic

_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_MOST_HELD = 50_000


def _carry(device: int, delay: float) -> None:
    held: deque[tuple[float, bytes]] = deque()
    while True:
        wait = max(held[0][0] - monotonic(), 0) if held else None
        if select.select([device], [], [], wait)[0]:
            packet = os.read(device, 1 << 16)
            if len(held) < _MOST_HELD:
                held.append((monotonic() + delay, packet))
        while held and held[0][0] <= monotonic():
            os.write(device, held.popleft()[1])


def main(name: str, seconds: str) -> None:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", name.encode(), _TUN_WITHOUT_HEADER))
    if os.fork() == 0:
        os.closerange(0, 3)
        _carry(device, float(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
