"""Why a datagram was thrown away. The set is closed, so a stranger cannot grow the counters."""

from enum import StrEnum


class Drop(StrEnum):
    MALFORMED = "malformed"
    UNKNOWN_VERSION = "unknown_version"
    UNKNOWN_SESSION = "unknown_session"
    FORGED = "forged"
    REPLAYED = "replayed"
    WRONG_PSK = "wrong_psk"
    WRONG_KEY = "wrong_key"
    NOT_A_MEMBER = "not_a_member"
    OVERLOADED = "overloaded"
