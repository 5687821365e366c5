"""The error of a failed call."""

from typing import Self

from netmesh.base.errors import ExitCode, NetMeshError
from netmesh.base.limits import MAX_MESSAGE
from netmesh.base.text import printable
from netmesh.wire.frames import MAX_INLINE_BODY, Refusal, Reply
from netmesh.wire.status import Status

_EXIT_CODES: dict[int, ExitCode] = {
    Status.UNAUTHORIZED: ExitCode.POLICY_REJECTED,
    Status.DENIED: ExitCode.POLICY_REJECTED,
    Status.ADMISSION_DENIED: ExitCode.POLICY_REJECTED,
    Status.UNREACHABLE: ExitCode.CONNECTION,
    Status.TIMEOUT: ExitCode.TIMEOUT,
}


class RpcError(NetMeshError):
    """A call failed. A handler raises it to answer with a status and message of its own.

    If `may_have_run` is false the handler certainly did not run, and the call is safe to repeat.
    """

    transient = False
    """The provider's gate refused because it is starting or stopping."""

    def __init__(self, status: int, message: object, may_have_run: bool = True) -> None:
        if not 0 < status <= 0xFFFF:
            raise ValueError("an error's status is from 0x0001 to 0xFFFF")
        message = str(message)
        super().__init__(status, message, may_have_run)
        self.status: int = next((known for known in Status if known == status), int(status))
        self.message = message
        self.may_have_run = may_have_run
        self.exit_code = _EXIT_CODES.get(status, ExitCode.SDK)

    def __str__(self) -> str:
        effect = "may have run" if self.may_have_run else "did not run"
        return f"{printable(self.message)} (status 0x{self.status:04x}; the handler {effect})"

    @property
    def body(self) -> bytes:
        return self.message.encode(errors="replace")[:MAX_INLINE_BODY]

    @classmethod
    def from_frame(cls, frame: Reply | Refusal) -> Self:
        message = frame.body[:MAX_INLINE_BODY].decode(errors="replace")
        error = cls(frame.status or Status.INTERNAL, message, isinstance(frame, Reply))
        error.transient = isinstance(frame, Refusal) and frame.transient
        return error

    @classmethod
    def too_large(
        cls, what: str, size: int, *, may_have_run: bool, limit: int = MAX_MESSAGE
    ) -> Self:
        message = f"the {what} is {size:,} bytes, over the limit of {limit:,}"
        return cls(Status.TOO_LARGE, message, may_have_run)


class Refused(RpcError):
    """Raised by a handler that has done nothing yet, so that its caller may repeat the call.

    Any other RpcError, such as one from a call that the handler made, counts as having run.
    """

    def __init__(self, status: int, message: object) -> None:
        super().__init__(status, message, may_have_run=False)
        self.args = (status, self.message)


def checked_body(body: bytes, what: str, *, may_have_run: bool) -> bytes:
    """A request, reply or item as bytes that fit in a message and cannot change in transit."""
    if type(body) is not bytes:
        if not isinstance(body, bytes | bytearray | memoryview):
            raise TypeError(f"the {what} must be bytes, not {type(body).__name__}")
        body = bytes(body)
    if len(body) > MAX_MESSAGE:
        raise RpcError.too_large(what, len(body), may_have_run=may_have_run)
    return body
