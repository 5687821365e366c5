"""Limits that callers of the SDK can meet. docs/protocol.md lists them with the rest."""

KIB = 1024
MIB = 1024 * KIB

MAX_MESSAGE = 64 * MIB
"""The largest request, reply or stream item."""

MAX_SERVICE_NAME = 255
"""Bytes of UTF-8 in a service's name."""

MAX_CALLS = 4096
"""Calls and streams in progress in one direction of one connection. Further calls wait."""

MAX_HELD_BYTES = 512 * MIB
"""Requests and unsent replies that a provider holds for one connection before it sheds load."""

CONNECT_TIMEOUT = 4.0
"""Seconds that a first handshake may take."""

RECONNECT_TIMEOUT = 8.0
"""Seconds that a call waits for a peer that has stopped answering."""

SUBJECT_REVOKED = 2**32 - 1
"""The highest floor of a delegation's issuer. It also revokes whatever was granted to it."""
