"""The throwaway keys of a run. They lie in its scratch directory, which is the working one."""

import json
import sys
from pathlib import Path

from loadtests.bench.processes import output_of

NET_MESH = Path(sys.executable).with_name("net-mesh")

PSK = bytes(range(32))
AUTHORITY, CERTIFICATE, PRIVATE_KEY = Path("ca.pem"), Path("server.pem"), Path("server.key")
PROVIDER, CONSUMER = Path("provider.toml"), Path("consumer.toml")
CONSUMER_ORIGIN = Path("consumer.origin")
DISPATCHER, MANY_FLOORS = Path("dispatcher.json"), Path("floors.fact")


def create() -> None:
    request = ["openssl", "req", "-x509", "-nodes", "-days", "1", "-newkey", "ec"]
    request += ["-pkeyopt", "ec_paramgen_curve:P-256"]
    output_of(
        *(*request, "-subj", "/CN=bench", "-keyout", "ca.key", "-out", AUTHORITY),
        *("-addext", "keyUsage=critical,keyCertSign"),
    )
    output_of(
        *(*request, "-subj", "/CN=server", "-keyout", PRIVATE_KEY, "-out", CERTIFICATE),
        *("-CA", AUTHORITY, "-CAkey", "ca.key"),
        *("-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"),
    )
    output_of(NET_MESH, "identity", "generate", "--out", PROVIDER)
    consumer = json.loads(output_of(NET_MESH, "identity", "generate", "--out", CONSUMER))
    CONSUMER_ORIGIN.write_text(consumer["operator_id_hex"])


def authority_of(identity: Path) -> Path:
    return identity.with_suffix(".authority")


def certificate_of(identity: Path) -> Path:
    return identity.with_suffix(".cert.json")


def create_org() -> Path:
    """Adopt the provider and the consumer into one org. Return its key file."""
    key = ("--org-key", "org.toml")
    output_of(NET_MESH, "org", "keygen", "--out", key[1])
    output_of(NET_MESH, "org", "audience-keygen", *key, "--out", "org.aud")
    for identity in (PROVIDER, CONSUMER):
        member = json.loads(output_of(NET_MESH, "identity", "show", identity))["public_key_hex"]
        certificate = certificate_of(identity)
        output_of(NET_MESH, "org", "issue-cert", *key, "--member", member, "--out", certificate)
        output_of(
            *(NET_MESH, "node", "adopt", "--cert", certificate, "--identity", identity),
            *("--audience", "org.aud", "--authority-dir", authority_of(identity)),
        )
    output_of(
        *(NET_MESH, "org", "grant-dispatcher", *key, "--dispatcher", member),
        *("--capability", "nrpc:answer", "--out", DISPATCHER),
    )
    return Path(key[1])
