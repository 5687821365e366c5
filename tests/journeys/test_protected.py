"""Protected calls between hosts, within an org and across two. The root keys stay on `operator`."""

import base64
import json
from pathlib import Path

from netmesh_harness import Host, Nat, until
from tests.journeys.managed import Site, ask
from tests.journeys.roles import PORT
from tests.support.authority import capability_of

FILES = {path.name: path for path in Path(__file__).with_name("protected").glob("*.py")}
ECHO = "protected.echo"
DENIED = {"status": 0x0009, "ran": False}


class Org:
    def __init__(self, desk, name):
        self.desk, self.name = desk, name
        self.id = ask(desk, "org", "keygen", "--out", f"{name}.toml")["org_id_hex"]
        self.run("audience-keygen", "--out", f"{name}.aud")

    def run(self, verb, *words):
        return ask(self.desk, "org", verb, "--org-key", f"{self.name}.toml", *words)

    def hand(self, host, name, to=None):
        data = base64.b64decode(self.desk.run("base64", name).stdout)
        host.write(to or name, data, secret=True)

    def adopt(self, host, entity):
        self.run("issue-cert", "--member", entity, "--out", f"{host.name}.json")
        self.hand(host, f"{host.name}.json", "cert.json")
        self.hand(host, f"{self.name}.aud", "org.aud")
        files = ("--cert", "cert.json", "--audience", "org.aud")
        ask(host, "node", "adopt", *files, "--state-dir", "node")

    def appoint(self, host, entity):
        exactly = ("--capability", f"nrpc:{ECHO}")
        self.run("grant-dispatcher", "--dispatcher", entity, *exactly, "--out", "dispatcher.json")
        self.hand(host, "dispatcher.json")


class Scene:
    def __init__(self, harness):
        hosts = Host("provider", files=FILES), Host("caller", files=FILES, nat=Nat.RANDOM)
        lab = harness.start(Host("operator"), *hosts)
        self.desk, self.there, self.here = lab
        Site(lab).invite(self.there, self.here)
        joining = ("join", "file:token", "--yes", "--state-dir", "node", "--bind")
        self.provider_id, self.caller_id = (
            ask(host, *joining, host.bind())["device"] for host in (self.there, self.here)
        )
        self.org = Org(self.desk, "org")
        self.org.adopt(self.there, self.provider_id)

    def start(self, acting, access):
        acting.adopt(self.here, self.caller_id)
        acting.appoint(self.here, self.caller_id)
        self.verified = {
            "entity": self.caller_id,
            "acting_org": acting.id,
            "provider_org": self.org.id,
            "provider": self.provider_id,
            "capability": capability_of(ECHO).hex(),
        }
        there, here = self.there, self.here
        self.provider = there.start("python", "provider.py", there.bind(PORT), access)
        self.served = self.provider.json()
        contact = self.served["contact"].replace(there.bind(PORT), there.address(PORT))
        self.caller = here.start("python", "caller.py", here.bind(), contact)

    def call(self, *order):
        self.caller.write(json.dumps(order) + "\n")
        return self.caller.json()

    def echoed(self, *messages):
        return [{"message": each, "caller": self.verified} for each in messages]

    def record(self):
        lines = self.there.read("record").splitlines() if self.there.exists("record") else []
        return list(map(json.loads, lines))

    def assert_revoked(self):
        """The provider was not named as a verifier, so it has to learn by itself."""
        until(lambda: any(self.there.run("ls", "node/authority/facts-v1", check=False).stdout))
        before = self.record()
        assert self.call("by hand", "proof", "too late") == DENIED
        assert self.record() == before


def test_a_protected_call_needs_its_proof_and_ends_with_membership(harness):
    scene = Scene(harness)
    scene.start(scene.org, "SameOrg")
    assert (scene.call("by hand", "plain", "no proof"), scene.record()) == (DENIED, [])
    scene.provider.await_log(f"to {scene.caller_id}: no_proof")
    assert [scene.call("by hand", "proof", "native")] == scene.record() == scene.echoed("native")

    descriptor = {key: json.dumps(schema) for key, schema in scene.served["schemas"].items()}
    descriptor |= {"tool_id": ECHO, "name": ECHO, "version": "1.0.0", "description": None}
    descriptor |= {"requires": [], "tags": [], "estimated_time_ms": 0, "node_count": 1}
    descriptor |= {"stateless": False, "streaming": False}
    snapshot = {"format_version": 1, "captured_at": "2027-01-01T00:00:00Z"}
    snapshot |= {"source_query": {"tags": [], "tools": []}, "descriptors": [descriptor]}
    scene.here.write("tools.json", json.dumps(snapshot))
    source = ("--from-snapshot", "tools.json", "--out", "python")
    ask(scene.here, "typegen", "generate", "--language", "python", *source)
    assert scene.call("generated", "proof", "") == {"invalid": ["message"]}
    assert scene.call("generated", "plain", "no proof") == DENIED
    assert scene.record() == scene.echoed("native")
    assert [scene.call("generated", "proof", "generated")] == scene.echoed("generated")
    assert scene.record() == scene.echoed("native", "generated")

    removal = ("--minimum-generation", "1", "--verifier", "self", scene.caller_id)
    assert scene.org.run("remove", *removal)["complete"]
    scene.assert_revoked()


def test_another_org_calls_until_its_grant_is_revoked(harness):
    scene = Scene(harness)
    org, partner = scene.org, Org(scene.desk, "partner")
    org.run(
        *("grant-capability", "--grantee-org", partner.id, "--capability", f"nrpc:{ECHO}"),
        *("--invoke", "--discover", "--target-any-owned-by", org.id),
        *("--out", "grant.json", "--audience-out", "grant.aud"),
    )
    for name in ("grant.json", "grant.aud"):
        org.hand(scene.here, name)
    scene.start(partner, "Granted")
    assert scene.call("by hand", "plain", "no proof") == DENIED
    assert [scene.call("by hand", "proof", "granted")] == scene.record() == scene.echoed("granted")
    assert org.run("revoke-grant", "--grant", "grant.json", "--verifier", "self")["complete"]
    scene.assert_revoked()
