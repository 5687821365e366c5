"""Executes an `AnchorPlan`."""

import asyncio
import contextlib
import gc
import logging
import tempfile
from contextlib import AsyncExitStack, ExitStack
from dataclasses import replace
from functools import partial

from netmesh.anchor.server import Anchor, open_anchor
from netmesh.anchor.status import NAME
from netmesh.base import ids
from netmesh.base.descriptors import allow_many_sockets
from netmesh.base.errors import SdkError
from netmesh.cli.anchor_plan import AnchorPlan
from netmesh.cli.invocation import Invocation
from netmesh.cli.output import Output
from netmesh.cli.runner import Session, run
from netmesh.cli.target import MeshPlan
from netmesh.crypto.identity import Identity
from netmesh.node.control import Busy, NodeControl
from netmesh.node.control_server import Operation, serve_control
from netmesh.store.anchor_dir import AnchorDir, SavedCard
from netmesh.store.browser_ledger import BrowserLedger
from netmesh.store.state_dir import StateDir, ensure_identity

log = logging.getLogger(__name__)


def run_anchor(invocation: Invocation, plan: AnchorPlan) -> None:
    if plan.state_dir is None:
        log.warning("with no --state-dir, no credential can be revoked or outlasts a restart")
    allow_many_sockets()
    gc.freeze()  # The sweeper's collections need not visit the modules.
    with ExitStack() as held:
        home = AnchorDir(plan.state_dir or held.enter_context(tempfile.TemporaryDirectory()))
        try:
            home.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            held.enter_context(NodeControl(home.path).claim())
        except Busy:
            raise Busy(f"an anchor is already running on {plan.state_dir}") from None
        ledger = held.enter_context(contextlib.closing(BrowserLedger(home.ledger_path)))
        if isinstance(mesh := plan.mesh, MeshPlan) and mesh.identity is None:
            kept = ensure_identity(home.identity_path) if plan.state_dir else Identity.generate()
            mesh = replace(mesh, identity=kept)
        if not (plan.signer or plan.issuers):
            plan = replace(plan, signer=ensure_identity(home.issuer_path))
        body = partial(_serve, plan, home, ledger, invocation.output)
        run(invocation, mesh, body, endpoint=NAME)


async def _serve(
    plan: AnchorPlan, home: AnchorDir, ledger: BrowserLedger, output: Output, session: Session
) -> None:
    mesh, signer = session.mesh, plan.signer
    if mesh.discovery is None:  # With no peer it is the first node, and its own directory.
        own = mesh.contact
        here = own.address._replace(host="127.0.0.1") if own.address.is_wildcard else own.address
        directory = session.peer or await mesh.connect(replace(own, address=here))
        mesh.attach(directory, StateDir(home.path.parent).names)
    issuers = {*plan.issuers, *([signer.entity_id] if signer else [])}
    async with AsyncExitStack() as stack:
        opening = open_anchor(mesh, plan.settings, ledger, issuers, signer)
        anchor = await stack.enter_async_context(opening)
        control = serve_control(NodeControl(home.path), partial(_operation, anchor))
        await stack.enter_async_context(control)
        early = {each.terms.id for each in anchor.reception.sessions.values()}
        await anchor.reception.review(early)  # Until now, a revocation could not reach them.
        home.card.write(SavedCard(anchor.card, str(plan.signer_path or "") or None))
        session.started()
        output.event(
            {
                "event": "ready",
                "node": ids.format_id(mesh.identity.node_id),
                "entity_id": mesh.identity.entity_id.hex(),
                "listening_on": str(anchor.listening_on),
                "bootstrap_url": anchor.card.url,
                **anchor.contact(),
                "root": anchor.card.root,
                "trust_domain": anchor.card.trust_domain,
                "credential_issuers": sorted(each.hex() for each in issuers),
                "connection": session.connection,
            }
        )
        while plan.stats_interval and anchor.issuer:
            await asyncio.sleep(plan.stats_interval)
            output.event({"event": "game_stats", "issued": dict(anchor.issuer.issued)})
        await asyncio.Event().wait()


def _operation(anchor: Anchor, name: str) -> Operation:
    async def revoked(ids: list[str]) -> int:
        return await anchor.reception.review(ids)

    if name != "revoked":
        raise SdkError(f"an anchor has no operation {name!r}")
    return revoked
