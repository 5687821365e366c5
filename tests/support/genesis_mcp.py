"""The Genesis MCP server's dispatch, called in this process."""

import json

from netmesh.base import files
from netmesh.crypto.identity import Identity
from netmesh.genesis import key_files
from netmesh.genesis.server import listing
from netmesh.genesis.server.config import parse_config
from netmesh.genesis.server.session import Session
from netmesh.genesis.server.tool import PROFILES


def write_key(path, key=None):
    """Write a key file, and return its public key."""
    key = key or Identity.generate()
    files.write(path, key_files.private_file(key))
    return key_files.encode(key.entity_id)


class Tools:
    """A server with every profile, unless the config says otherwise. Use it in a `with`."""

    def __init__(self, directory, /, **config):
        self.session = Session(parse_config({"profiles": PROFILES, **config}, directory))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.session.close()

    def call(self, name, /, **arguments):
        """The whole answer, as a model reads it."""
        answer = listing.call(self.session, name, json.loads(json.dumps(arguments)))
        assert json.loads(answer.text) == answer.body
        return answer.body

    def ok(self, name, /, **arguments):
        return self._expect("ok", name, arguments)["result"]

    def denied(self, name, /, **arguments):
        return self._expect("denied", name, arguments)["result"]

    def error(self, name, /, **arguments):
        return self._expect("error", name, arguments)["error"]

    def _expect(self, outcome, name, arguments):
        answer = self.call(name, **arguments)
        assert answer["outcome"] == outcome, (name, answer)
        return answer
