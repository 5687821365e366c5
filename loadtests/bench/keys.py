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
