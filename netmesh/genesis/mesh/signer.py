"""A mesh identity as a Genesis edge node: the same key, and an executor key derived from it."""

from genesis_mesh.crypto.node_auth import executor_key_id
from genesis_mesh.models import JoinCertificate
from nacl.signing import SigningKey

from netmesh.crypto.identity import Identity, derive_key
from netmesh.genesis import key_files
from netmesh.genesis.client import AuthorityClient, Json, Reply
from netmesh.genesis.mesh import records
from netmesh.store.authority_dir import GenesisEnrollment


def certificate_of(enrollment: GenesisEnrollment) -> JoinCertificate:
    return records.parse(JoinCertificate, records.loads(enrollment.certificate, "the certificate"))


class Signer:
    def __init__(self, identity: Identity, executor: Identity | None = None) -> None:
        """`executor` is for a node that another program enrolled, with a key of its choice."""
        derived = derive_key(identity.seed, b"netmesh genesis executor key v1")
        self.own_executor = executor
        self.entity_id = identity.entity_id
        self.public_key = key_files.encode(identity.entity_id)
        self.key = SigningKey(identity.seed)
        self.executor = SigningKey(executor.seed if executor else derived)
        self.executor_public_key = key_files.encode(bytes(self.executor.verify_key))
        self.executor_id: str = executor_key_id(self.executor_public_key)

    def ask(
        self, client: AuthorityClient, enrollment: GenesisEnrollment, path: str, body: Json
    ) -> Reply:
        """A request under the enrollment's certificate. It blocks."""
        cert_id = certificate_of(enrollment).cert_id
        return client.node_request(path, body | {"cert_id": cert_id}, self.key)
