"""The admission gate: the table of services, and the one way to get a handler out of it."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Container, Iterator
from typing import Any, NamedTuple

from netmesh.authority.rules import Reason, Rule, most_telling
from netmesh.base.bounded import BoundedDict
from netmesh.base.errors import UsageError
from netmesh.base.limits import MAX_MESSAGE, MAX_SERVICE_NAME
from netmesh.rpc.access import Access, Caller
from netmesh.rpc.errors import Refused
from netmesh.rpc.stream import Stream
from netmesh.wire.status import Status

log = logging.getLogger(__name__)

Handler = Callable[[bytes], Awaitable[bytes]]
StreamHandler = Callable[[Stream], Awaitable[None]]


class _Service(NamedTuple):
    handler: Callable[[Any], Awaitable[Any]]
    access: Access
    streams: bool
    shown_to: Access


def checked_name(service: str) -> str:
    """The name as a plain string, which is all that a frame can hold."""
    if type(service) is not str:
        if not isinstance(service, str):
            raise TypeError(f"a service's name must be a str, not {type(service).__name__}")
        service = "".join(service)
    if not 0 < len(service if service.isascii() else service.encode()) <= MAX_SERVICE_NAME:
        raise UsageError(f"a service's name must be 1 to {MAX_SERVICE_NAME} bytes long")
    return service


class Gate:
    def __init__(self, owner: bytes, max_request: int = MAX_MESSAGE) -> None:
        self.owner = owner
        self.max_request = max_request
        self.refusals: Counter[int] = Counter()
        """Calls turned away, by status."""
        self.denials: Counter[Reason] = Counter()
        """Calls turned away, or ended, for want of a credential."""
        self._logged: BoundedDict[tuple[bytes, str, Reason], None] = BoundedDict(1024)
        self._services: dict[str, _Service] = {}
        self._policies: Counter[Access] = Counter()
        self.unready: str | None = None
        """While this gives a reason, a call to an unknown service is told to come back."""
        self.is_starting: Callable[[], bool] = lambda: False
        """The same, for the services that a node has yet to add."""
        self.on_denial: Callable[[Caller, str], None] | None = None
        """Told of each call to an existing service that its policy turns away."""

    def serve(self, name: str, handler: Handler, *, access: Access = Access.OWNER) -> None:
        """Answer calls to `name` with `async def handler(request: bytes) -> bytes`."""
        self._add(name, handler, access, streams=False)

    def serve_stream(
        self, name: str, handler: StreamHandler, *, access: Access = Access.OWNER
    ) -> None:
        """Answer streams to `name` with `async def handler(stream: Stream) -> None`."""
        self._add(name, handler, access, streams=True)

    def withdraw(self, name: str) -> None:
        """Admit no more calls to a service. Those in progress finish."""
        if service := self._services.pop(name, None):
            self._policies[service.access] -= 1
            if not self._policies[service.access]:
                del self._policies[service.access]

    def close(self, but: Container[str] = ()) -> None:
        """Refuse every other call from now on."""
        self._services = {name: each for name, each in self._services.items() if name in but}
        self.unready = "the provider is stopping"

    def reveals(self, name: str, caller: Caller) -> bool:
        """Whether discovery may show this service to a caller."""
        service = self._services.get(name)
        return service is not None and service.shown_to.admits(caller, self.owner)

    def rules(self) -> Iterator[Rule]:
        return (rule for access in self._policies for rule in access.rules)

    def ruled_access(self, name: str) -> Access | None:
        """A service's access, if a caller that it has admitted can lose that right."""
        service = self._services.get(name)
        return service.access if service and service.access.rules else None

    def denial(self, name: str, caller: Caller, access: Access | None) -> Refused:
        """The caller is told no more than this. The reason goes to the log and the metrics."""
        refusal = Refused(Status.ADMISSION_DENIED, "denied")
        # Consumers and anchors ask every node for these.
        if (access is None or caller.guest) and name.startswith("netmesh."):
            return refusal
        rules = access.rules if access else self.rules()
        reason = most_telling([Reason.NO_PROOF, *filter(None, map(caller.objection, rules))])
        self.denials[reason] += 1
        if (key := (caller.entity_id, name[:MAX_SERVICE_NAME], reason)) not in self._logged:
            self._logged[key] = None
            log.warning("denied %r to %s: %s", key[1], caller.entity_id.hex(), reason)
        return refusal

    def admit(self, name: str, caller: Caller, streams: bool) -> Callable[[Any], Awaitable[Any]]:
        """Return the handler, or raise Refused."""
        service = self._services.get(name)
        if service is not None and service.access.admits(caller, self.owner):
            if service.streams == streams:
                return service.handler
            kind = "a stream, not a call" if service.streams else "a call, not a stream"
            raise Refused(Status.NOT_FOUND, f"the service {name!r} takes {kind}")
        if self.unready:
            raise Refused(Status.UNREACHABLE, self.unready)
        if self.is_starting():
            raise Refused(Status.UNREACHABLE, "the provider is starting")
        if service is not None and self.on_denial:
            self.on_denial(caller, name)
        # To say that a name does not exist would tell a caller which of the hidden ones do.
        if any(a.rules and not (a.owner and a.admits(caller, self.owner)) for a in self._policies):
            raise self.denial(name, caller, service and service.access)
        if all(access.admits(caller, self.owner) for access in self._policies):
            raise Refused(Status.NOT_FOUND, f"the provider has no service {name!r}")
        raise Refused(
            Status.DENIED, f"denied: the provider has no service {name!r} that is open to you"
        )

    def _add(
        self, name: str, handler: Callable[[Any], Awaitable[Any]], access: Access, *, streams: bool
    ) -> None:
        name = checked_name(name)
        if not isinstance(access, Access) or not callable(handler):
            raise TypeError("a service needs an async function, and an Access for `access`")
        if name in self._services:
            raise UsageError(f"the service {name!r} is already served; withdraw it first")
        self._services[name] = _Service(handler, access, streams, access.for_discovery)
        self._policies[access] += 1
