"""Which node an operations command acts on, and how the command asks it.

    plan = plan_operation(invocation, options)
    if options.inspect_target:
        return plan
    return [] if plan.is_local else plan.ask("daemons")

`--local` is a temporary supervisor. Anything else names a running node, and never falls back.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from netmesh.base import ids
from netmesh.base.errors import DeadlineError, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import TargetOptions, flag, option
from netmesh.cli.output import notice
from netmesh.cli.plan import Plan, Signer, common_report
from netmesh.cli.reads import NOTICE
from netmesh.cli.service_options import StateOptions
from netmesh.node.control import PATIENCE, NodeControl

if TYPE_CHECKING:
    from netmesh.cli.joined import JoinedPlan
    from netmesh.cli.runner import Session
    from netmesh.cli.target import MeshPlan
    from netmesh.crypto.identity import Identity

_REMOTE_KEYS = ("node_addr", "node_pubkey", "node_id", "psk_hex", "psk_from")


@dataclass(frozen=True)
class OperationOptions(TargetOptions):
    state_dir: Annotated[
        str | None,
        option("--state-dir", "DIR", "Act on the node that runs here. Default: this profile's."),
    ] = None
    local: Annotated[
        bool, flag("--local", "Act on an empty, temporary supervisor, not on a running node.")
    ] = False

    @property
    def named_node(self) -> str | None:
        return None


@dataclass(frozen=True)
class NodeOptions(OperationOptions):
    node: Annotated[
        str | None,
        option("--node", "ID", "Ask this node, by id or name. With --local: its id, by default 1."),
    ] = None

    @property
    def named_node(self) -> str | None:
        return self.node


@dataclass(frozen=True)
class OperationPlan(Plan):
    invocation: Invocation
    way: "NodeControl | MeshPlan | JoinedPlan | None"
    """None is the temporary supervisor."""
    origin: str
    identity: "Identity | None"
    """The key that was named. Without one, a state directory's own key signs."""
    signer: Signer
    signs: bool
    node: str | None = None
    local_id: int = 1

    @property
    def is_local(self) -> bool:
        return self.way is None

    def report(self, invocation: Invocation) -> dict[str, object]:
        needs = {"identity_required": self.signs}
        if isinstance(self.way, Plan):
            return {**needs, **self.way.report(invocation)}
        mode = "running_node" if self.way else "temporary_supervisor"
        ignored = invocation.profile.has_remote_defaults
        common = common_report(mode, self.signer, {"mode": self.origin}, ignored_profile=ignored)
        if self.way:
            return {"state_dir": str(self.way.directory), **needs, **common}
        return {"supervisor_node_id": self.local_id, **needs, **common}

    def ask(self, operation: str, patience: float = PATIENCE, /, **arguments: object) -> Any:
        """The running node's result, or its refusal with its exit code."""
        return self.converse(operation, arguments, patience, lambda _: False)

    def converse(
        self,
        operation: str,
        arguments: dict[str, object],
        patience: float,
        again: Callable[[Any], bool],
    ) -> Any:
        """Ask for as long as `again` wants more. It may change `arguments`."""
        way, invocation = self.way, self.invocation
        assert way
        while isinstance(way, NodeControl):
            left = invocation.time_left()
            limit = patience if left is None else max(min(left, patience), 0.001)
            result = way.ask(
                "operate", limit, operation=operation, arguments=arguments, node=self.node
            )
            if not again(result):
                return result
        import asyncio

        from netmesh.cli.runner import run
        from netmesh.services.operations.exchange import SERVICE, Request, ask

        async def body(session: "Session") -> Any:
            peer = session.peer or session.mesh.require_discovery().directory
            while True:
                try:
                    async with asyncio.timeout(patience):
                        request = Request(operation, arguments, self.node)
                        result = await ask(peer.stream(SERVICE), request)
                except TimeoutError:
                    raise DeadlineError(f"the node did not answer within {patience:g} s") from None
                if not again(result):
                    return result

        return run(invocation, way, body)


def plan_operation(
    invocation: Invocation,
    options: OperationOptions,
    *,
    signs: bool = False,
    mesh_wide: bool = False,
    has_local_form: bool = True,
) -> OperationPlan:
    """Gives the notice of `--local`, unless the plan is only to be inspected.

    Any node gives the same answer to a `mesh_wide` command, so for that one `--joined` needs no
    node on its directory.
    """
    from netmesh.cli.joined import plan_joined
    from netmesh.cli.target import flag_of, plan_client

    remote = [flag_of(key) for key in _REMOTE_KEYS if getattr(options, key) is not None]
    places = {"--state-dir": options.state_dir, "--joined": options.joined}
    chosen = [name for name, value in places.items() if value is not None]
    if len(choices := ["--local"] * options.local + chosen + remote[:1]) > 1:
        raise UsageError(
            "give only one of --state-dir, --joined, --local and the flags of a peer, "
            f"not {' and '.join(choices)}"
        )
    origin, node = "flag" if choices else "default", options.named_node
    if remote or (not choices and invocation.profile.node_addr):
        peer = plan_client(invocation, options)
        signer = Signer("configured", peer.provenance["identity"])
        return OperationPlan(invocation, peer, origin, peer.identity, signer, signs, node)
    identity, signer = _named_key(invocation, options, signs)
    plan = OperationPlan(invocation, None, origin, identity, signer, signs, node)
    if options.local:
        if not has_local_form:
            raise UsageError("this command needs a running node, so it does not take --local")
        _refuse_connection_flags(options)
        plan = replace(plan, local_id=1 if node is None else ids.parse_id(node, "the node's id"))
        if not options.inspect_target:
            notice(NOTICE)
        return plan
    if options.identity is not None and not signs:
        raise UsageError(
            "a state directory reads as its own identity; --identity needs --local or the flags "
            "of a peer"
        )
    control = StateOptions(*(places[name] for name in chosen)).control(invocation)
    if control.is_running() or (chosen and options.inspect_target):
        _refuse_connection_flags(options)
        return replace(plan, way=control)
    if options.joined is not None and (mesh_wide or node is not None):
        return replace(plan, way=plan_joined(invocation, replace(options, identity=None)))
    raise UsageError(
        f"no node is running on {control.directory}; name a running node with --state-dir DIR, "
        "--joined DIR or --node-addr, or pass --local for an empty, temporary supervisor"
    )


def _refuse_connection_flags(options: OperationOptions) -> None:
    for name, value in (("--bind", options.bind), ("--delegation", options.delegation)):
        if value is not None:
            raise UsageError(
                f"{name} is for reaching a peer, and this command asks a node on this machine; "
                "remove it, or add the flags of a peer"
            )


def _named_key(
    invocation: Invocation, options: OperationOptions, signs: bool
) -> "tuple[Identity | None, Signer]":
    """A profile's key signs, but has no part in reading a state directory's node."""
    path, origin = options.identity, "flag"
    if path is None and (signs or options.local):
        path, origin = invocation.profile.identity, "profile"
    if path is not None:
        from netmesh.store.identity_file import load_identity

        identity = load_identity(path)
        return identity, Signer("configured", origin, identity.entity_id)
    if not options.local:
        return None, Signer("unused", "unused", reason="the node's own identity is used")
    need = "execution needs one" if signs else "none is needed"
    return None, Signer("unavailable", "default", reason=f"no identity is configured, and {need}")
