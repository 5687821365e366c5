"""Follows a revocation store, so that `identity revoke` bites on a running provider."""

import asyncio
import logging

from netmesh.base import files
from netmesh.base.errors import NetMeshError
from netmesh.services.verifier import Verifier
from netmesh.store.revocations import RevocationStore

log = logging.getLogger(__name__)

_LOOK_EVERY = 0.5


def apply_floors(verifier: Verifier, store: RevocationStore) -> None:
    """A floor that the file has lost stays in force."""
    floors = verifier.trust.delegation_floors
    if risen := {who: new for who, new in store.read().items() if new > floors.get(who, 0)}:
        floors |= risen
        verifier.trust.changed()
        verifier.review()


async def follow_floors(verifier: Verifier, store: RevocationStore) -> None:
    seen: object = None
    while True:
        await asyncio.sleep(_LOOK_EVERY)
        try:
            if seen != (seen := files.stamp(store.path)):
                apply_floors(verifier, store)
        except (OSError, NetMeshError) as error:
            log.error("keeping the revocations that were loaded: %s", error)
