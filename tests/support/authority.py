"""Roots that issue sound credentials, any field of which a test can spoil."""

import os

from netmesh import Identity, OrgCredentials
from netmesh.authority import org, subnet
from netmesh.authority.facts import encode_fact
from netmesh.store.authority_dir import AuthorityDir, Ownership
from netmesh.store.org_files import audience_file

HOUR = 3600


class Root:
    def __init__(self, clock):
        self.key = Identity.generate()
        self.id = self.key.entity_id
        self.clock = clock

    def issue(self, kind, signer=None, **fields):
        now = int(self.clock())
        usual = {"not_before": now - HOUR, "not_after": now + HOUR, "issued_at": now, "nonce": 1}
        usual |= {"org": self.id, "authority": self.id, "signer": (signer or self.key).entity_id}
        usual |= {"epoch": 0, "generation": 1, "revision": 1}
        known = {name: value for name, value in usual.items() if name in kind.__struct_fields__}
        return kind(**known | fields).signed_by(signer or self.key)

    def fact(self, kind, **fields):
        return encode_fact(self.issue(kind, **fields))


class Org(Root):
    def __init__(self, clock):
        super().__init__(clock)
        self.audience = org.Audience(True, self.id, os.urandom(32), os.urandom(32))

    def certificate(self, member, **fields):
        return self.issue(org.OrgCertificate, member=member, **fields)

    def dispatcher(self, member, service=None, **fields):
        reach, capability = (1, capability_of(service)) if service else (2, org.NO_KEY)
        return self.issue(
            org.DispatcherGrant, dispatcher=member, reach=reach, capability=capability, **fields
        )

    def grant(self, grantee, service, rights=3, **fields):
        """A capability grant, and its audience if it has one."""
        audience = org.Audience(False, os.urandom(32), os.urandom(32), os.urandom(32))
        usual = {"target_kind": 2, "target": self.id, "grant_id": audience.scope, "rights": rights}
        if rights & org.GrantRights.DISCOVER:
            usual |= {"has_audience": 1, "audience_commitment": org.commitment(audience.key)}
        usual |= {"grantee": grantee.id, "capability": capability_of(service)}
        grant = self.issue(org.CapabilityGrant, **usual | fields)
        return grant, (audience,) if grant.has_audience else ()

    def floor(self, member, generation=2):
        return self.fact(org.Floors, floors=((member, generation),))

    def revocation(self, grant):
        kind = 1 if isinstance(grant, org.CapabilityGrant) else 2
        return self.fact(org.RevokedGrants, grants=((kind, grant.grant_id, grant.not_after),))

    def adopt(self, mesh, directory=None, audience=True, **fields):
        """Make an open node a member. A joined one needs no `directory`."""
        folder = AuthorityDir(directory) if directory else mesh.state.authority
        certificate = self.certificate(mesh.identity.entity_id, **fields)
        folder.ownership.write(Ownership(self.id.hex(), certificate.encode().hex()))
        if audience:
            folder.audience_path.write_bytes(audience_file(self.audience))
            folder.audience_path.chmod(0o600)
        mesh.install_org_authority(folder.path)
        return mesh

    def client(self, mesh, grant=None, audiences=(), **fields):
        dispatcher = self.dispatcher(mesh.identity.entity_id, **fields)
        return mesh.org(OrgCredentials(dispatcher, None, (grant,) if grant else (), audiences))


class Subnets(Root):
    def direct(self, subject, scope, rights=1, **fields):
        scope = subnet.parse_scope(scope)
        leaf = self.issue(subnet.SubnetGrant, subject=subject, scope=scope, rights=rights, **fields)
        return subnet.SubnetCredential(leaf)

    def delegated(self, subject, scope, within="global", **fields):
        key, wide = Identity.generate(), subnet.parse_scope(within)
        issuer = self.issue(subnet.IssuerGrant, issuer=key.entity_id, scope=wide, max_rights=1)
        window = {"not_before": issuer.not_before, "not_after": issuer.not_after}
        leaf = self.direct(subject, scope, signer=key, **window | fields).leaf
        return subnet.SubnetCredential(leaf, issuer)


def capability_of(service):
    return org.capability_id(org.service_tag(service))
