"""The provider's side of a governed call: check the decision, spend it, run, and leave evidence."""

import asyncio
import hashlib
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from genesis_mesh.trust.execution import record_execution

from netmesh.authority.rules import CERTIFIED
from netmesh.base.errors import CredentialError, NetMeshError
from netmesh.contracts.tool import NATIVE, Tool
from netmesh.genesis import key_files
from netmesh.genesis.mesh import permit, records
from netmesh.genesis.mesh.judge import Judge
from netmesh.genesis.mesh.ledger import Ledger
from netmesh.genesis.mesh.permit import Allowed
from netmesh.genesis.mesh.signer import Signer
from netmesh.mcp import payloads
from netmesh.node.core import Node
from netmesh.rpc.context import current_caller
from netmesh.rpc.errors import Refused, RpcError
from netmesh.rpc.stream import Stream
from netmesh.services.governance import Handler
from netmesh.wire.status import Status

log = logging.getLogger(__name__)


class Governor:
    def __init__(
        self,
        node: Node,
        signer: Signer,
        judge: Judge,
        ledger: Ledger,
        ready: Callable[[], Awaitable[None]],
    ) -> None:
        """`ready` returns once the list of revoked attestations has been asked for."""
        self.has_evidence = asyncio.Event()
        self._node, self._signer, self._judge, self._ledger = node, signer, judge, ledger
        self._ready = ready
        self._writer = ThreadPoolExecutor(1, "netmesh-evidence")
        """One thread, so that a call's end is never written before its start."""
        self._running: dict[asyncio.Timeout, str] = {}
        """The means to end each call, and its attestation."""

    def close(self) -> None:
        """Block until all evidence is on disk."""
        self._writer.shutdown()

    def review(self) -> None:
        """End the calls whose attestation has been revoked."""
        revoked = self._judge.lists and self._judge.lists.attestations
        for scope, attestation in self._running.items():
            if revoked and attestation in revoked and not scope.expired():
                scope.reschedule(0)

    async def run(self, tool: Tool, handler: Handler, given: Any) -> Any:
        caller, loop = current_caller(), asyncio.get_running_loop()
        data = await anext(given, b"") if tool.streaming else given
        await self._ready()
        try:
            request, allowed = self._check(tool, caller.entity_id, data)
            record = _Record(self._node, self._signer, allowed, caller.entity_id)
            spending = self._writer.submit(record.spend, self._ledger)
            try:
                await asyncio.shield(asyncio.wrap_future(spending))
            except asyncio.CancelledError:
                self._writer.submit(record.abandon, self._ledger, spending)
                raise
        except CredentialError as error:
            log.warning("denied %r to %s: %s", tool.service, caller.entity_id.hex(), error)
            if self._node.gate.on_denial:
                self._node.gate.on_denial(caller, tool.service)
            raise Refused(Status.ADMISSION_DENIED, error) from None
        except (NetMeshError, OSError) as error:
            log.warning("a governed call was refused: %s", error)
            raise Refused(Status.BACKPRESSURE, "the provider cannot keep evidence now") from None
        outcome, detail, reply = "failure", "failed", None
        try:
            reply = await self._until_revoked(
                allowed, handler, _Opened(given, request) if tool.streaming else request
            )
            has_failed = tool.compat_tier != NATIVE and payloads.reports_failure(reply)
            outcome, detail = ("failure", "error") if has_failed else ("success", "")
            return reply
        except Refused:
            detail = "not_run"
            raise
        except RpcError as error:
            if error.status in (Status.TIMEOUT, Status.ADMISSION_DENIED):
                outcome, detail = "partial", "cancelled"
            raise
        except asyncio.CancelledError:
            outcome, detail = "partial", "cancelled"
            raise
        finally:
            ending = self._writer.submit(record.finish, self._ledger, outcome, detail, reply)
            written = asyncio.wrap_future(ending, loop=loop)
            written.add_done_callback(lambda _: self.has_evidence.set())
            await asyncio.shield(written)

    def _check(self, tool: Tool, caller: bytes, data: bytes) -> tuple[bytes, Allowed]:
        verifier, lists = self._node.verifier, self._judge.lists
        if reason := verifier.objection(CERTIFIED):  # The authority would take no evidence.
            raise CredentialError(f"the provider's own certificate is not in force: {reason}")
        if lists is None or lists.attestations is None:
            raise CredentialError("the provider has no list of revoked attestations")
        sent = permit.decode_permit(data)
        call = permit.describe_call(tool, self._signer.entity_id, sent.request)
        allowed = permit.check(sent, call, caller, lists.history, verifier.now())
        if allowed.context.attestation_id in lists.attestations:
            raise CredentialError("the caller's attestation has been revoked")
        return sent.request, allowed

    async def _until_revoked(self, allowed: Allowed, handler: Handler, given: object) -> Any:
        attestation, lists = allowed.context.attestation_id, self._judge.lists
        reason = "the caller's attestation has been revoked"
        if lists and attestation in (lists.attestations or ()):  # while the decision was spent
            raise Refused(Status.ADMISSION_DENIED, reason)
        try:
            async with asyncio.timeout(None) as scope:
                self._running[scope] = attestation
                try:
                    return await handler(given)
                finally:
                    del self._running[scope]
        except TimeoutError:
            if scope.expired():
                raise RpcError(Status.ADMISSION_DENIED, reason) from None
            raise


class _Record:
    """One call's evidence. It holds digests and keys, never an argument or a result."""

    def __init__(self, node: Node, signer: Signer, allowed: Allowed, caller: bytes) -> None:
        assert node.verifier.enrollment
        self._enrollment, self._signer = node.verifier.enrollment, signer
        self._decision, self._context = allowed
        self._caller = caller
        # The call's start: the authority refuses a time outside the decision's.
        self._began = min(
            max(records.moment(node.verifier.now()), self._decision.decision_made_at),
            self._decision.decision_valid_until,
        )

    def spend(self, ledger: Ledger) -> None:
        decision = self._decision
        ledger.spend(
            decision.decision_id,
            decision.decision_valid_until.timestamp(),
            decision.model_dump_json(),
            self._context.model_dump_json(),
            self._signed("partial", "interrupted", None),
        )

    def abandon(self, ledger: Ledger, spending: Future[None]) -> None:
        if spending.exception() is None:
            self.finish(ledger, "failure", "not_run", None)

    def finish(self, ledger: Ledger, outcome: str, detail: str, reply: bytes | None) -> None:
        try:
            ledger.finish(self._decision.decision_id, self._signed(outcome, detail, reply))
        except (NetMeshError, OSError) as error:
            log.error("a call's outcome is lost; its evidence will say `interrupted`: %s", error)

    def _signed(self, outcome: str, detail: str, reply: bytes | None) -> str:
        parameters = {
            "caller_public_key": key_files.encode(self._caller),
            "arguments_sha256": self._context.request_parameters["arguments_sha256"],
        }
        if reply is not None:
            parameters["result_sha256"] = hashlib.sha256(reply).hexdigest()
        evidence = record_execution(
            self._decision,
            self._enrollment.sovereign_id,
            self._context.requested_capability,
            outcome,
            self._signer.executor,
            issued_by=self._signer.executor_id,
            execution_parameters=parameters,
            outcome_detail=detail or None,
            now=self._began,
            resource_id=self._enrollment.resource_prefix + self._decision.decision_id,
            resource_action="create",
        )
        return str(evidence.model_dump_json())


class _Opened:
    """A governed stream as its tool sees it: the request is its only item."""

    def __init__(self, stream: Stream, request: bytes) -> None:
        self.send = stream.send
        self._items = [request]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if not self._items:
            raise StopAsyncIteration
        return self._items.pop()
