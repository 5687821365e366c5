"""The record of each operation's steps, so that none is ever sent twice.

A step is written down as `unknown` before its request leaves. It becomes `done` when the authority
accepts it, and is struck out only when the authority certainly did nothing. A step that is still
`unknown`, after a timeout or a crash, is never sent again: it can only be found to have happened.
"""

import contextlib
import errno
import hashlib
import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from pydantic import Field

from netmesh.base import files
from netmesh.genesis.client import AuthorityUnavailable, Reply
from netmesh.genesis.server.dispatch import as_tool_error
from netmesh.genesis.server.errors import ToolError, invalid_argument, not_configured
from netmesh.genesis.server.records import is_denial, to_wire
from netmesh.genesis.server.session import Authority, Call
from netmesh.genesis.server.tool import Json, Result
from netmesh.store.record_file import RecordFile

MAX_OPERATIONS = 10_000

OperationId = Annotated[
    str,
    Field(
        pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$",
        description="Your name for this operation. Calling again with it resumes; nothing repeats.",
    ),
]


class Step(msgspec.Struct):
    state: Literal["unknown", "done"]
    value: Any = None


class Record(msgspec.Struct):
    tool: str
    fingerprint: str
    nonce: str = msgspec.field(default_factory=lambda: secrets.token_hex(8))
    steps: dict[str, Step] = {}
    result: Json | None = None


class Operation:
    def __init__(self, name: str, file: RecordFile[Record], record: Record) -> None:
        self.name = name
        self._file = file
        self._record = record

    def began(self, step: str) -> bool:
        return step in self._record.steps

    def mark(self, step: str) -> str:
        """A name for a step that no other server's operation of the same name has."""
        return digest([self._record.nonce, step])[:32]

    def step(
        self, name: str, send: Callable[[], Reply], find: Callable[[], Any] = lambda: None
    ) -> Any:
        """Send a write at most once. `find` reads what an earlier try made, or returns None."""
        step = self._record.steps.get(name)
        if step is None:
            return self._finish(name, self._send(name, send))
        if step.state == "done":
            return step.value
        found = find()
        if found is None:
            raise ToolError(
                "step_outcome_unknown",
                f"{name} may have taken effect, so it is not sent again; look at the authority, "
                "and if it did not, start over with a new operation_id",
                step=name,
            )
        return self._finish(name, found)

    def remember(self, name: str, observe: Callable[[], Any]) -> Any:
        """Keep what can be observed only between two steps."""
        if self.began(name):
            return self._record.steps[name].value
        return self._finish(name, observe())

    def _send(self, name: str, send: Callable[[], Reply]) -> Any:
        self._set(name, Step("unknown"))
        try:
            reply = send()
        except (AuthorityUnavailable, ToolError) as error:
            if not (isinstance(error, AuthorityUnavailable) and error.maybe_applied):
                self._set(name, None)
            raise
        if not reply.maybe_applied:
            self._set(name, None)
        return reply.require()

    def _finish(self, name: str, value: Any) -> Any:
        self._set(name, Step("done", value))
        return value

    def _set(self, name: str, step: Step | None) -> None:
        if step is not None:
            self._record.steps[name] = step
        else:
            del self._record.steps[name]
        if self._record.steps:
            self._file.write(self._record)
        else:
            files.remove(self._file.path)


def run(call: Call, parties: Sequence[Authority], work: Callable[[Operation], Json]) -> Result:
    """Do `work`, or the rest of it, or return what it returned before."""
    name = call.arguments["operation_id"]
    file, fingerprint = _file(call, name), _fingerprint(call, parties)
    with _alone(file.path):
        record = file.read() or Record(call.tool.name, fingerprint)
        if (record.tool, record.fingerprint) != (call.tool.name, fingerprint):
            message = (
                "operation_id: was used with another tool, arguments or authority; pick another"
            )
            raise ToolError("operation_conflict", message, field="operation_id")
        replayed = record.result is not None
        if not replayed:
            try:
                record.result = to_wire(work(Operation(name, file, record)))
            except Exception as error:
                if not record.steps:
                    raise _explained(error, call) from None
                failure = {"error": _explained(error, call).to_json()}
                return Result(_progress(name, record) | failure, "incomplete")
            file.write(record)
    beside = {"operation_id": name, "replayed": replayed}
    return Result(record.result, "denied" if is_denial(record.result) else "ok", beside)


def operation_status(call: Call, operation_id: OperationId) -> Json:
    """A step that is `unknown` may or may not have taken effect. One that is absent did not."""
    record = _file(call, operation_id).read()
    if record is None:
        raise invalid_argument("operation_id", "no step of such an operation has taken effect")
    return _progress(operation_id, record) | {"result": record.result}


def state_dir(call: Call) -> Path:
    call.require("local")
    if call.config.workflow_state_dir is None:
        raise not_configured("workflow_state_dir")
    return call.config.workflow_state_dir


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _file(call: Call, name: str) -> RecordFile[Record]:
    return RecordFile(state_dir(call) / "operations" / f"{name}.json", Record)


def _fingerprint(call: Call, parties: Sequence[Authority]) -> str:
    # An invitation is a secret, and its handle does not outlive the server.
    arguments = {key: value for key, value in call.arguments.items() if key != "invitation"}
    pins = [(each.name, each.config.public_key, each.config.root_public_key) for each in parties]
    return digest([arguments, pins])


@contextlib.contextmanager
def _alone(path: Path) -> Iterator[None]:
    """Keep out other threads and servers, and keep the journal within its bound."""
    with contextlib.ExitStack() as held:
        try:
            is_new = not Path(f"{path}.lock").exists()
            if is_new and sum(1 for _ in path.parent.glob("*.lock")) >= MAX_OPERATIONS:
                message = (
                    f"workflow_state_dir holds {MAX_OPERATIONS} operations; move old ones away"
                )
                raise ToolError("journal_full", message)
            held.enter_context(files.lock(path, timeout=0))
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise _unusable(error) from None
            message = "operation_id: this operation is running; call again when it has ended"
            raise ToolError("operation_running", message, field="operation_id") from None
        yield


def _explained(error: Exception, call: Call) -> ToolError:
    return _unusable(error) if isinstance(error, OSError) else as_tool_error(error, call.tool)


def _unusable(error: OSError) -> ToolError:
    return ToolError("operation_failed", f"workflow_state_dir cannot be used: {error.strerror}")


def _progress(name: str, record: Record) -> Json:
    return {
        "operation_id": name,
        "tool": record.tool,
        "status": "incomplete" if record.result is None else "complete",
        "steps": {step: msgspec.to_builtins(each) for step, each in record.steps.items()},
    }
