"""The outcome of a call. 0x8000 to 0xFFFF belong to applications."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0x0000
    NOT_FOUND = 0x0001
    UNAUTHORIZED = 0x0002
    TIMEOUT = 0x0003
    BACKPRESSURE = 0x0004
    CANCELLED = 0x0005
    INTERNAL = 0x0006
    UNKNOWN_VERSION = 0x0007
    DENIED = 0x0008
    ADMISSION_DENIED = 0x0009
    UNREACHABLE = 0x0100
    TOO_LARGE = 0x0101
    BAD_REQUEST = 0x8000
    HANDLER_ERROR = 0x8001


DENIALS = (Status.DENIED, Status.ADMISSION_DENIED)
NOT_OFFERED = (*DENIALS, Status.NOT_FOUND)
"""The service is missing or hidden. Which of these a gate says depends on its other services."""
