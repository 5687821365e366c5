"""The test's side of probe.py."""

import json
from pathlib import Path

from netmesh_harness import Host

PORT = 7700


def probed(name, **options):
    return Host(name, files={"probe.py": Path(__file__).with_name("probe.py")}, **options)


class Probe:
    def __init__(self, host, bind=None):
        self.host = host
        self.process = host.start("python", "-S", "probe.py", bind or host.bind(PORT))
        self.process.event("ready")

    @property
    def address(self):
        return self.host.address(PORT)

    def send(self, to, *texts, **options):
        self.process.write(json.dumps({"do": "send", "to": to, "texts": texts, **options}) + "\n")

    def receive(self):
        return self.process.event("datagram")

    def texts_before(self, last):
        return list(iter(lambda: self.receive()["text"], last))

    def introduce(self, other):
        """Send to a probe that can be reached, and return the address that it saw."""
        self.send(other.address, "hello")
        datagram = other.receive()
        assert datagram["text"] == "hello"
        return datagram["source"]

    def dial(self, to, timeout=20):
        """The address that the listener saw, or nothing."""
        self.process.write(json.dumps({"do": "dial", "to": to, "timeout": timeout}) + "\n")
        return self.process.event("dialled")["seen_as"]
