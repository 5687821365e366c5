"""A certificate from ACME, cached on disk and renewed when a third of its life is left.

The key and the chain share one file, so that a renewal replaces both or neither. Each authority
has a directory of its own in the cache, so a staging certificate is never served in production.
"""

import asyncio
import contextlib
import hashlib
import logging
import time
from collections.abc import AsyncIterator
from pathlib import Path

from cryptography import x509

from netmesh.anchor.acme_order import order_certificate
from netmesh.anchor.tls_source import Acme
from netmesh.base import files
from netmesh.base.background import background
from netmesh.base.errors import NetMeshError

log = logging.getLogger(__name__)

FIRST_RETRY = 60.0
_LONGEST_WAIT = 6 * 3600.0
"""Between tries, and between looks at the clock, which a suspended machine's timers lag behind."""


@contextlib.asynccontextmanager
async def kept_renewed(source: Acme) -> AsyncIterator[Path]:
    """Yield the file. A cached certificate is served even while the authority is down."""
    folder = source.cache / hashlib.sha256(source.directory.encode()).hexdigest()[:16]
    path = folder / f"{source.host}.pem"
    if time.time() >= _validity(path)[1]:
        await _renew(source, path)
    async with background(_keep_renewing(source, path)):
        yield path


async def _keep_renewing(source: Acme, path: Path) -> None:
    pause = FIRST_RETRY
    while True:
        start, end = _validity(path)
        if (wait := end - (end - start) / 3 - time.time()) <= 0:
            try:
                await _renew(source, path)
                wait = pause = FIRST_RETRY  # A clock that is far ahead must not order in a loop.
            except (NetMeshError, OSError) as error:
                left = max(end - time.time(), 0) / 86_400
                log.warning("%s; trying again in %.0f s, with %.1f days left", error, pause, left)
                wait, pause = pause, min(2 * pause, _LONGEST_WAIT)
        await asyncio.sleep(min(wait, _LONGEST_WAIT))


async def _renew(source: Acme, path: Path) -> None:
    log.info("ordering a certificate for %s from %s", source.host, source.directory)
    # A cache that cannot be written must fail before the authority counts an order.
    with files.lock(path, timeout=0):
        files.write(path, await order_certificate(source, path.with_name("account.key")))


def _validity(path: Path) -> tuple[float, float]:
    """A missing or damaged certificate counts as expired."""
    try:
        certificate = x509.load_pem_x509_certificate(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return 0, 0
    return certificate.not_valid_before_utc.timestamp(), certificate.not_valid_after_utc.timestamp()
