"""The flags that say where an anchor's certificate comes from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from netmesh.anchor.tls_source import Acme, TlsFiles
from netmesh.base import paths
from netmesh.base.address import HostPort
from netmesh.base.errors import UsageError
from netmesh.cli.options import OptionGroup, option


@dataclass(frozen=True)
class TlsOptions(OptionGroup):
    tls_cert: Annotated[
        str | None, option("--tls-cert", "PATH", "The PEM chain. It is reloaded when it changes.")
    ] = None
    tls_key: Annotated[str | None, option("--tls-key", "PATH", "Its PEM private key.")] = None
    acme_directory: Annotated[
        str | None,
        option(
            "--acme-directory",
            "URL",
            "Get and renew a certificate from this ACME authority, and accept its terms.",
        ),
    ] = None
    acme_email: Annotated[
        str | None, option("--acme-email", "ADDRESS", "The contact of the ACME account.")
    ] = None
    acme_cache: Annotated[
        str | None,
        option("--acme-cache", "DIR", "Keeps the certificate. Default: in the state directory."),
    ] = None
    acme_challenge_addr: Annotated[
        str | None,
        option(
            "--acme-challenge-addr",
            "IP:PORT",
            "Where port 80 of the anchor's name arrives. Default: 0.0.0.0:80.",
        ),
    ] = None

    def choose(self, url: str, default_cache: Path | None) -> TlsFiles | Acme | None:
        """The source for the anchor at `url`, or None if no flag names one. Reads no file."""
        from netmesh.authority.browser import parse_anchor_url

        has_files = (self.tls_cert, self.tls_key) != (None, None)
        if self.acme_directory is None:
            if {self.acme_email, self.acme_cache, self.acme_challenge_addr} != {None}:
                raise UsageError("the --acme-* flags need --acme-directory")
            if not has_files:
                return None
            if self.tls_cert is None or self.tls_key is None:
                raise UsageError("--tls-cert and --tls-key go together")
            return TlsFiles(paths.expand(self.tls_cert), paths.expand(self.tls_key))
        if has_files:
            raise UsageError("give --tls-cert and --tls-key, or --acme-directory, not both")
        cache = default_cache if self.acme_cache is None else paths.expand(self.acme_cache)
        if cache is None:
            raise UsageError(
                "--acme-directory needs --state-dir or --acme-cache, since an authority limits "
                "how often it issues"
            )
        return Acme(
            parse_anchor_url(self.acme_directory, "--acme-directory"),
            (self.acme_email or "").strip() or None,
            cache,
            HostPort.parse(self.acme_challenge_addr or "0.0.0.0:80", "--acme-challenge-addr"),
            urlsplit(url).hostname or "",
        )
