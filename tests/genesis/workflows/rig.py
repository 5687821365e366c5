import contextlib

from netmesh.genesis.server.tool import PROFILES
from tests.support.genesis_mcp import write_key
from tests.support.genesis_offline import Offline, entry_of

ROLES = ["role:client"]
TREATIES = "/admin/recognition-treaties"


class Rig(Offline):
    def __init__(self, directory, first, second, **changes):
        self.first, self.second = first, second
        self.node = write_key(directory / "node.key")
        write_key(directory / "executor.key")
        config = first.config(
            profiles=PROFILES,
            authorities={"b": entry_of(second)},
            fleets={"all": ["default", "b"]},
            workflow_state_dir="state",
            node_key_file="node.key",
            executor_key_file="executor.key",
        )
        super().__init__(directory, **config | changes)

    def restarted(self, **changes):
        """Another server over the same journal."""
        return Rig(self.directory, self.first, self.second, **changes)

    def flow(self, name, outcome="ok", /, **arguments):
        answer = self.call(f"gm_workflow_{name}", **arguments)
        assert answer["outcome"] == outcome, answer
        return answer["error" if outcome == "error" else "result"]

    def treaty(self):
        body = {"subject_sovereign_id": "b", "subject_public_keys": [self.second.public_key]}
        return self.first.post(TREATIES, body | {"scope": {"allowed_roles": ROLES}})["treaty_id"]

    def invitation(self, **fields):
        return self.call("na_admin_create_invite", body={"roles": ROLES, **fields})["handle"]


def active_treaties(authority):
    rows = authority.get("/recognition-treaties", status="active")["recognition_treaties"]
    return [row["treaty"] for row in rows]


def posts(authority, path):
    return authority.requests.count(("POST", path))


@contextlib.contextmanager
def intercepting(authority, suffix, intercept):
    """`intercept(apply)` handles each POST to a path with this suffix, and returns its answer.

    `apply()` lets the authority have the request. An answer is a status, or None for no reply.
    """
    real = authority._application

    def application(environ, start_response):
        if environ["REQUEST_METHOD"] != "POST" or not environ["PATH_INFO"].endswith(suffix):
            return real(environ, start_response)
        status = intercept(lambda: b"".join(real(environ, lambda *_: None)))
        if status is None:
            environ["werkzeug.socket"].shutdown(2)
            raise ConnectionError
        start_response(f"{status} Intercepted", [("Content-Length", "0")])
        return []

    authority._application = application
    try:
        yield
    finally:
        authority._application = real


def lose_reply(apply):
    apply()


def lose_request(_):
    return None
