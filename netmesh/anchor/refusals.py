"""Why a page's offer or request failed, in words that reveal nothing of the mesh's addresses."""

from netmesh.base.errors import NetMeshError, UsageError
from netmesh.rpc.errors import RpcError
from netmesh.wire.status import DENIALS, Status

HTTP_STATUS = {
    "malformed": 400,
    "bad_credential": 400,
    "bad_proof": 403,
    "origin": 403,
    "expired": 403,
    "foreign": 403,
    "revoked": 403,
    "not_found": 404,
    "unknown_game": 404,
    "timeout": 408,
    "spent": 409,
    "too_large": 413,
    "rate_limited": 429,
    "too_many_tabs": 429,
    "full": 503,
    "ledger_full": 503,
    "unavailable": 503,
}

_TOLD_AS_SAID: dict[int, str] = {
    Status.BAD_REQUEST: "bad_request",
    Status.TOO_LARGE: "too_large",
    Status.BACKPRESSURE: "busy",
    Status.CANCELLED: "cancelled",
}
_REWORDED: dict[int, tuple[str, str]] = {
    **dict.fromkeys(DENIALS, ("denied", "its provider does not admit this anchor's browsers")),
    Status.NOT_FOUND: ("not_found", "its provider no longer serves it"),
    Status.UNAUTHORIZED: ("unreachable", "its provider does not accept the anchor's membership"),
    Status.UNREACHABLE: ("unreachable", "its provider is unreachable"),
    Status.TIMEOUT: ("timeout", "its provider did not answer in time"),
}


class Refusal(NetMeshError):
    def __init__(self, code: str, message: str, *, may_have_run: bool = False) -> None:
        super().__init__(message)
        self.code, self.may_have_run = code, may_have_run

    @classmethod
    def of(cls, error: NetMeshError) -> "Refusal":
        if isinstance(error, Refusal):
            return error
        if isinstance(error, UsageError):
            return cls("bad_request", str(error))
        if not isinstance(error, RpcError):
            return cls("unreachable", "the anchor cannot reach the mesh")
        said = _TOLD_AS_SAID.get(error.status, "tool_error"), error.message
        return cls(*_REWORDED.get(error.status, said), may_have_run=error.may_have_run)

    def report(self) -> dict[str, object]:
        return {"code": self.code, "message": str(self), "may_have_run": self.may_have_run}
