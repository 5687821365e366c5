"""What a handler can ask about the call that it is serving."""

from contextvars import ContextVar

from netmesh.rpc.access import Caller

CALLER: ContextVar[Caller] = ContextVar("netmesh caller")


def current_caller() -> Caller:
    """The verified caller, inside a handler and any task that it starts."""
    try:
        return CALLER.get()
    except LookupError:
        raise RuntimeError("current_caller() works only inside a handler") from None
