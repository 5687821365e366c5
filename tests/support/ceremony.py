"""Keys with known seeds, and a command line for each kind of file that they can issue."""

from netmesh import Identity

ORG, ROOT, ISSUER, NODE, OTHER = (Identity(bytes([n]) * 32) for n in range(1, 6))
ORG_ID, ROOT_ID, ISSUER_ID, NODE_ID, OTHER_ID = (
    each.entity_id.hex() for each in (ORG, ROOT, ISSUER, NODE, OTHER)
)
_MADE = 'created_at = "2027-01-02T16:48:32Z"\n'
_SUBNET = 'kind = "subnet-authority-key"\nentity_id_hex'
KEYS = {
    name: f'{field} = "{key.entity_id.hex()}"\nseed_hex = "{key.seed.hex()}"\n{_MADE}'
    for name, field, key in [
        ("org.toml", "org_id_hex", ORG),
        ("other.toml", "org_id_hex", OTHER),
        ("root.toml", _SUBNET, ROOT),
        ("issuer.toml", _SUBNET, ISSUER),
        ("node.toml", f'operator_id_hex = "0x{NODE.origin_hash:016x}"\npublic_key_hex', NODE),
    ]
}

AS_ORG = "--org-key org.toml"
AS_ROOT = f"--root-key root.toml --authority {ROOT_ID}"
ABOUT = f"{AS_ROOT} --scope 3.7 --topology-epoch 0 --revision 1"
FACT = "subnet issue-control-fact"
GRANT = f"org grant-capability {AS_ORG} --grantee-org {OTHER_ID} --capability nrpc:sum --invoke"
ORG_FILES = {
    "cert": f"org issue-cert {AS_ORG} --member {NODE_ID} --generation 1",
    "floors": f"org issue-floors {AS_ORG} --floor {OTHER_ID}=4 --floor {ISSUER_ID}=2",
    "dispatcher": f"org grant-dispatcher {AS_ORG} --dispatcher {NODE_ID} --capability nrpc:sum",
    "any": f"org grant-dispatcher {AS_ORG} --dispatcher {NODE_ID} --any-capability",
    "grant": f"{GRANT} --target-any-owned-by {ORG_ID} --discover --audience-out grant.aud",
    "invoke": f"{GRANT} --target-node {NODE_ID}",
    "revoked": f"org revoke-grant {AS_ORG} --grant grant --dispatcher-grant dispatcher",
    "heartbeat": f"org heartbeat {AS_ORG}",
}
SUBNET_FILES = {
    "direct": f"subnet issue-direct {AS_ROOT} --subject {NODE_ID} "
    "--scope 3.7 --rights attach,route",
    "issuer": f"subnet issue-issuer {AS_ROOT} --issuer {ISSUER_ID} --scope 3 --max-rights attach",
    "delegated": "subnet issue-delegated --issuer-grant issuer --issuer-key issuer.toml "
    f"--subject {NODE_ID} --scope 3.9 --rights attach",
    "descriptor": f"{FACT} descriptor {ABOUT}",
    "gateway": f"{FACT} gateway-advertisement {ABOUT} --gateway {NODE_ID} --gateway-node 0x2a",
    "exports": f"{FACT} export-policy {ABOUT} --channel fleet.telemetry --channel 0x{'0f' * 8}",
    "floor": f"{FACT} revocation-floor {ABOUT} --minimum-generation 2",
    "subject": f"{FACT} subject-floor {ABOUT} --subject {NODE_ID} --minimum-generation 2",
}
FILES = {
    **ORG_FILES,
    **SUBNET_FILES,
    "audience": f"org audience-keygen {AS_ORG}",
    "channel": f"channel issue-grant --root-identity node.toml --issuer {ISSUER_ID} --channel a.b",
}


def write_keys(cli):
    for name, text in KEYS.items():
        cli.write(name, text)
