"""An operator with grants, and devices with the desks that `up` gives them, on the simulator."""

from netmesh import Identity
from netmesh.authority import subnet
from netmesh.authority.channel import ChannelToken, channel_hash
from netmesh.authority.invitation import Token
from netmesh.authority.relations import Delegations, SubnetIssuer
from netmesh.node.channel_desk import ChannelDesk
from netmesh.node.desk import Desk
from netmesh.node.link_desk import LinkDesk
from netmesh.store.org_files import audience_file
from netmesh.store.relations import RelationStore
from netmesh.store.state_dir import StateDir, ensure_identity
from tests.support.authority import Org, Root, Subnets

CHANNEL = "fleet.telemetry"
ATTACH, ROUTE, EXPORT = subnet.SubnetRights
PUBLISH, SUBSCRIBE = 1, 2


def scope(text, rights=ATTACH):
    return subnet.parse_scope(text), rights


class Estate:
    """The operator may issue `attach` and `route` in subnet 3, and both rights on CHANNEL."""

    def __init__(self, site):
        self.site, self.host = site, site.host()
        clock = self.host.wall_clock
        self.org, self.subnets, self.channel_root = Org(clock), Subnets(clock), Root(clock)
        self.issuer_key = Identity.generate()

    async def start(self, life=600, generation=1, grant_life=3600, epoch=0, **options):
        state = StateDir(self.site.root / "operator")
        state.make()
        end = int(self.host.wall_clock()) + grant_life
        grant = self.subnets.issue(
            subnet.IssuerGrant,
            issuer=self.issuer_key.entity_id,
            scope=subnet.parse_scope("3"),
            max_rights=ATTACH | ROUTE,
            epoch=epoch,
            not_after=end,
        )
        token = self.channel_root.issue(
            ChannelToken,
            issuer=self.channel_root.id,
            subject=ensure_identity(state.issuer_path).entity_id,
            rights=11,
            channel=channel_hash(CHANNEL),
            depth=1,
            not_after=end,
        )
        grants = Delegations(
            SubnetIssuer(grant, self.issuer_key, life, generation), {CHANNEL: token}
        )
        self.op = await self.site.operator(self.host, **{"delegations": grants, **options})
        self.channels = await self._channels(self.op)
        self.desk = Desk(self.op, self.channels.served)
        return self

    async def restart(self, **options):
        await self.op.__aexit__()
        await self.start(**options)

    async def serve(self):
        roots = [self.channel_root.id.hex()]
        await self.channels.operations["channel_serve"](CHANNEL, roots, None, None)

    async def token(self, life=600, **terms):
        return Token.parse((await self.desk.invite(life, **terms))["token"])

    async def link(self, **terms):
        return await self.token(mesh=False, **terms)

    async def device(self, name, **terms):
        host = self.site.host()
        await self.site.join(name, host, await self.token(**terms))
        return await self.open(name, host)

    async def open(self, name, host):
        mesh = await self.site.open(name, host)
        mesh.desk = LinkDesk(mesh, mesh.state.authority, await self._channels(mesh))
        mesh.store, mesh.id = RelationStore(mesh.state.authority), mesh.identity.entity_id
        return mesh

    async def reopen(self, mesh):
        await mesh.__aexit__()
        return await self.open(mesh.state.path.name, mesh.network)

    async def approve(self, token, member, **fields):
        certificate = self.org.certificate(member, **fields).encode().hex()
        audience = audience_file(self.org.audience).hex()
        return await self.desk.approve_org(token.invitation.offer.hex(), certificate, audience)

    async def enrol(self, mesh, **fields):
        """Take a device through an org link, and return the link."""
        link = await self.link(org=self.org.id.hex())
        await redeem(mesh, link)
        await self.approve(link, mesh.id, **fields)
        await self.site.until(lambda: not mesh.store.links().waiting, 10)
        return link

    def remove(self, subject, where, rights=ATTACH):
        fields = {"subject": subject, "rights": rights, "minimum_generation": 2}
        floor = self.subnets.fact(subnet.SubjectFloor, scope=subnet.parse_scope(where), **fields)
        self.op.verifier.facts.learn([floor])

    async def _channels(self, mesh):
        return await self.site.world.enter_async_context(ChannelDesk(mesh, mesh.state))


async def redeem(mesh, link, switch=False):
    return await mesh.desk.redeem(link.text, switch)


async def seen(mesh):
    return (await mesh.desk.first_look()).node


async def subnet_states(mesh):
    return {row["scope"]: row["state"] for row in (await seen(mesh)).get("subnets", ())}
