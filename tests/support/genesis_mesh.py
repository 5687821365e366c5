"""A managed mesh on loopback whose members enroll at a real authority."""

import asyncio
import contextlib
import json
import uuid
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta

from netmesh import Access, Mesh, RpcError, tool
from netmesh.genesis import key_files
from netmesh.genesis.mesh.enrollment import Terms, enroll
from netmesh.genesis.mesh.home import Home
from netmesh.genesis.mesh.signer import Signer, certificate_of
from netmesh.node.joining import join
from netmesh.node.operator import Operator
from netmesh.store.state_dir import StateDir
from netmesh.transport.udp import UdpNetwork

PATIENCE = 30
LOOPBACK = "127.0.0.1:0"


def edge_invitation(authority, entity_id, roles=("role:client",)):
    name = f"node-{uuid.uuid4().hex[:12]}"
    return authority.invite(
        roles=list(roles),
        recipient_public_key=key_files.encode(entity_id),
        node_sovereign_id=name,
        executor_resource_prefix=f"{name}/",
    )


class Member:
    """A state directory, and what the authority's operator can do to it."""

    def __init__(self, authority, path, identity):
        self.authority, self.path, self.identity = authority, path, identity
        self.home, self.signer = Home(StateDir(path).authority), Signer(identity)

    def enroll(self, *roles, poll_interval=0.1, stale_after=120):
        authority = self.authority
        token = edge_invitation(authority, self.identity.entity_id, roles or ["role:client"])
        place = authority.url, authority.root_public_key, authority.ca_file
        enroll(self.home, self.signer, Terms(*place, token, None, poll_interval, stale_after))
        return self

    def enroll_again(self, ca_file=None, **intervals):
        place = self.authority.url, self.authority.root_public_key, ca_file
        assert not enroll(self.home, self.signer, Terms(*place, **intervals))

    @property
    def cert_id(self):
        return certificate_of(self.home.enrolled()).cert_id

    def attest(self, *capabilities, **changes):
        body = {
            "subject_id": self.home.enrolled().sovereign_id,
            "subject_public_key": self.signer.public_key,
            "roles": ["role:client"],
            "claims": {"capabilities": list(capabilities)},
        }
        return self.authority.post("/admin/attestations", body | changes)["attestation_id"]

    def revoke(self):
        self.authority.revoke(self.cert_id)

    def make_renewal_due(self):
        fields = json.loads(self.home.enrollment.path.read_text()) | {"renew_at": 1}
        staged = self.home.enrollment.path.with_suffix(".new")
        staged.write_text(json.dumps(fields))
        staged.replace(self.home.enrollment.path)


def limit_argument(authority, capability, argument, most):
    """Activate a policy that caps a disclosed argument."""
    now, name = datetime.now(UTC), f"cap-{uuid.uuid4().hex[:12]}"
    config = {"path": f"request_parameters.arguments.{argument}", "max": most}
    body = {
        "policy_id": name,
        "valid_from": (now - timedelta(hours=1)).isoformat(),
        "valid_until": (now + timedelta(hours=1)).isoformat(),
        "selector": {"capabilities": [capability]},
        "gates": [{"gate_id": "cap", "gate_type": "max_value.v1", "order": 1, "config": config}],
    }
    authority.post("/admin/boundary-policies", body)
    authority.post(f"/admin/boundary-policies/{name}/activate", {"version": 1})


class Site(contextlib.AsyncExitStack):
    """Its operator, which is the directory, is not enrolled."""

    def __init__(self, authority, root):
        super().__init__()
        self.authority, self.root = authority, root

    async def __aenter__(self):
        self.operator = await self.enter_async_context(Operator(self.root / "op", bind=LOOPBACK))
        return self

    async def member(self, name):
        state, token = StateDir(self.root / name), self.operator.invite()
        joined = await join(state, token, UdpNetwork(), name=name, host="127.0.0.1")
        return Member(self.authority, state.path, joined.identity)

    async def open(self, member, **options):
        mesh = Mesh.joined(member.path, bind=LOOPBACK, **options)
        mesh.member = member
        return await self.enter_async_context(mesh)

    async def node(self, name, *roles, **settings):
        return await self.open((await self.member(name)).enroll(*roles, **settings))


class Bank:
    """`ran` is the handlers' own record."""

    def __init__(self):
        self.ran, self.ended = [], []

    async def publish(self, mesh, access=Access.PUBLIC, server="bank"):
        tools = mesh.serve_tools(self, access=access, server=server)
        await mesh.attachment.listed()
        self.tools = {each.tool_id: each for each in tools}
        return self

    @tool(governed=True, disclose="amount")
    async def pay(self, amount: int, memo: str = "") -> int:
        self.ran.append(amount)
        if amount < 0:
            raise ValueError("negative")
        return amount

    @tool(governed=True)
    async def refund(self, amount: int, memo: str = "") -> int:
        self.ran.append(-amount)
        return amount

    @tool(governed=True)
    async def hold(self) -> None:
        self.ran.append("hold")
        try:
            await asyncio.Future()
        finally:
            self.ended.append("hold")

    @tool(governed=True)
    async def count(self, to: int) -> AsyncIterator[int]:
        for number in range(to):
            yield number

    @tool
    async def rate(self) -> int:
        return 3


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (found := condition()):
            await asyncio.sleep(0.01)
    return found


async def failure(call):
    try:
        async with asyncio.timeout(PATIENCE):
            result = await call
    except RpcError as error:
        return error
    raise AssertionError(f"the call returned {result!r}")
