"""The limit on this process's file descriptors."""

import resource
from contextlib import suppress


def allow_many_sockets() -> None:
    """Raise the soft limit to the hard one, for a server whose every client takes a descriptor."""
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
