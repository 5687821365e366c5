"""A real, disposable Network Authority on loopback: the core's application, in threads."""

import contextlib
import http.client
import json
import logging
import socket
import ssl
import threading
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit

from genesis_mesh.crypto import load_private_key
from genesis_mesh.crypto.admin_auth import sign_admin_request
from genesis_mesh.crypto.node_auth import sign_node_request
from nacl.signing import SigningKey
from werkzeug.serving import make_server

from netmesh.base import files
from netmesh.crypto.identity import Identity
from netmesh.genesis import key_files
from netmesh.genesis.authority.bootstrap import OPERATOR_ID, Setup, prepare
from netmesh.genesis.authority.core import Core, service_of
from netmesh.genesis.authority.state import Operator, State
from netmesh.genesis.authority.tls import server_context

OPERATORS = {
    OPERATOR_ID: "privileged",
    "second": "privileged",
    "standard": "standard",
    "read": "read",
}
"""Key ids and their tiers. Each key is `<id>.key` in the bootstrap directory."""


class Reply(NamedTuple):
    status: int
    body: object


class Administrator:
    """Calls an authority with what its first boot wrote to `out`.

    `address` stands in for the URL's host, where that name resolves only among containers.
    """

    def __init__(self, out, url=None, address=None):
        self._address = address
        self.out = Path(out)
        self.config_file = self.out / "mcp.json"
        self.ca_file = self.out / "ca.pem"
        config = json.loads(self.config_file.read_text())
        self.url = url or config["authority_url"]
        self.public_key = config["authority_public_key"]
        self.root_public_key = config["root_public_key"]
        self.network = json.loads((self.out / "genesis.json").read_text())["network_name"]
        self._tls = ssl.create_default_context(cafile=self.ca_file)

    def key_file(self, operator=OPERATOR_ID):
        return self.out / f"{operator}.key"

    def config(self, **changes):
        """The ready MCP config with absolute paths. A change to None removes its key."""
        config = json.loads(self.config_file.read_text())
        config |= {key: str(self.out / config[key]) for key in config if key.endswith("_file")}
        return {key: value for key, value in (config | changes).items() if value is not None}

    def request(self, method, path, body=None, *, query=None, operator=None, headers=()):
        """One request, signed as `operator` if there is one."""
        headers = {"Content-Type": "application/json", **dict(headers)}
        if operator:
            key = load_private_key(str(self.key_file(operator)))
            headers |= sign_admin_request(
                key,
                operator,
                method=method,
                path=path,
                audience=self.public_key,
                body=body,
                query=query,
            )
        target = quote(path) + (f"?{urlencode(query)}" if query else "")
        place = urlsplit(self.url)
        if place.scheme == "https":
            connection = http.client.HTTPSConnection(place.netloc, timeout=60, context=self._tls)
        else:
            connection = http.client.HTTPConnection(place.netloc, timeout=60)
        if self._address:
            dialled = (self._address, place.port)
            connection._create_connection = lambda *_: socket.create_connection(dialled, 60)
        with contextlib.closing(connection):
            connection.request(method, target, None if body is None else json.dumps(body), headers)
            with connection.getresponse() as response:
                text = response.read().decode()
                is_json = response.headers.get_content_type() == "application/json"
                return Reply(response.status, json.loads(text) if is_json else text)

    def get(self, path, *, operator=None, **query):
        return _succeeded(self.request("GET", path, query=query or None, operator=operator))

    def post(self, path, body, *, operator=OPERATOR_ID):
        return _succeeded(self.request("POST", path, body, operator=operator))

    def invite(self, **fields):
        return self.post("/admin/invite", {"roles": ["role:client"], **fields})["token_id"]

    def enroll(self, node=None, **invitation):
        """Join `node`, an `Identity`, as a plain node, and return its certificate."""
        body = signed_by(node or Identity.generate(), invite_token=self.invite(**invitation))
        return self.post("/join", body, operator=None)

    def revoke(self, cert_id, reason="key_compromise"):
        return self.post("/admin/revoke", {"cert_id": cert_id, "reason": reason})

    def revoked(self):
        return {each["certificate_id"] for each in self.get("/crl")["revoked_certificates"]}


def signed_by(node, **body):
    body |= {
        "node_public_key": key_files.encode(node.entity_id),
        "timestamp": datetime.now(UTC).isoformat(),
        "nonce": str(uuid.uuid4()),
    }
    return sign_node_request(body, SigningKey(node.seed))


def _succeeded(reply):
    assert 200 <= reply.status < 300, reply
    return reply.body


class Authority(Administrator):
    """`service` is the core's own object, and `requests` lists each (method, path) received."""

    def __init__(self, out, core, port):
        super().__init__(out)
        self.state, self.port, self.requests = core.state, port, []
        self._application = core.application(core.state.read())
        self.service = service_of(self._application)
        self._server = None

    def start(self):
        is_tls = self.url.startswith("https")
        context = server_context(self.state.tls, self.state.tls) if is_tls else None
        self._server = make_server("127.0.0.1", self.port, self._record, True, ssl_context=context)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        """Refuse connections until `start`."""
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()

    def _record(self, environ, start_response):
        self.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"]))
        return self._application(environ, start_response)


class _Unlimited:
    """Tests share one address, from which the core allows ten joins a minute."""

    store = "memory"

    def allow(self, *_):
        return True

    def exceeded(self, *_):
        return False


@contextlib.contextmanager
def disposable_authority(directory, *, network="testnet", tls=True, limits=False, **environment):
    """Every optional part of the core is on. `environment` holds the core's variables."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    out = Path(directory) / "out"
    operators = {}
    for name, tier in list(OPERATORS.items())[1:]:
        key = Identity.generate()
        files.write(out / f"{name}.key", key_files.private_file(key))
        operators[name] = Operator(tier, key_files.encode(key.entity_id))
    defaults = {
        "EVIDENCE_REMEDIATION": "on",
        "EVIDENCE_GRANTS": "on",
        "OPERATOR_KEY_HOLDERS_JSON": json.dumps({name: f"{name} team" for name in OPERATORS}),
    }
    core = Core(State(Path(directory) / "state"), defaults | environment)
    # A bound socket that never listens keeps the port ours while the authority is stopped.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        port = reservation.getsockname()[1]
        url = f"{'https' if tls else 'http'}://127.0.0.1:{port}"
        prepare(core, Setup(url, out, network, operators=operators))
        authority = Authority(out, core, port)
        if not limits:
            authority.service.rate_limiter = _Unlimited()
        authority.start()
        try:
            yield authority
        finally:
            authority.stop()
            authority.service.db.close()
