"""Where an anchor's certificate comes from. A plan can hold one without the `anchor` extra."""

from pathlib import Path
from typing import NamedTuple

from netmesh.base.address import HostPort


class TlsFiles(NamedTuple):
    certificate: Path
    key: Path

    def report(self) -> dict[str, object]:
        return {"tls": "files", "tls_cert": str(self.certificate), "tls_key": str(self.key)}


class Acme(NamedTuple):
    directory: str
    email: str | None
    cache: Path
    challenge_address: HostPort
    host: str

    def report(self) -> dict[str, object]:
        return {
            "tls": "acme",
            "acme_directory": self.directory,
            "acme_domain": self.host,
            "acme_cache": str(self.cache),
            "acme_challenge_addr": str(self.challenge_address),
        }
