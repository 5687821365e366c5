"""The anchor's TLS context, kept current.

Each handshake looks at the files' times, so a new certificate is used at once and nothing polls.
A pair that does not load, as when only one file has been replaced yet, leaves the old one in use.
"""

import contextlib
import logging
import ssl
from collections.abc import AsyncIterator

from netmesh.anchor.tls_source import Acme, TlsFiles
from netmesh.base import files, secret_files
from netmesh.base.errors import UsageError

log = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def serving_tls(source: TlsFiles | Acme) -> AsyncIterator[ssl.SSLContext]:
    """Yield the context for a listener. With ACME and no cached certificate, order one first."""
    if isinstance(source, TlsFiles):
        yield _Reloader(source).listening
        return
    from netmesh.anchor.renewal import kept_renewed

    async with kept_renewed(source) as path:
        yield _Reloader(TlsFiles(path, path)).listening


class _Reloader:
    def __init__(self, source: TlsFiles) -> None:
        self._source = source
        self._stamp = files.stamp(*source)
        self._complaint = ""
        self.listening = self._current = _load(source)
        self.listening.sni_callback = self._choose  # Called even for a client that sends no name.

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        try:
            if (stamp := files.stamp(*self._source)) != self._stamp:
                self._current = _load(self._source)
                self._stamp, self._complaint = stamp, ""
                log.info("loaded the certificate in %s", self._source.certificate)
        except (UsageError, OSError) as error:
            if str(error) != self._complaint:
                log.warning("keeping the previous certificate: %s", error)
            self._complaint = str(error)
        connection.context = self._current


def _load(source: TlsFiles) -> ssl.SSLContext:
    def refuse_passphrase() -> str:
        raise UsageError(f"{source.key} is encrypted; give a key with no passphrase")

    # OpenSSL's own errors name no file, and it would wait for ever on a pipe.
    files.open_regular(source.certificate).close()
    secret_files.read_secret(source.key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(*source, password=refuse_passphrase)
    except ssl.SSLError as error:
        raise UsageError(
            f"{source.certificate} and {source.key} are not a PEM certificate and its key"
            + (f" ({error.reason})" if error.reason else "")
        ) from None
    return context
