"""Where the two agree on managed nodes: exit codes, JSON keys, and the values that are words."""

import signal

import pytest

from tests.cli.nodes import LOOPBACK, Nodes
from tests.conformance.sides import CONSUMER, KEY
from tests.support.cli import PSK

pytestmark = pytest.mark.conformance

ENROLL = "--enroll", "--no-port-mapping"
WORDS = {
    *("event", "state", "approval", "psk_source", "port_mapping", "domain_name", "created"),
    *("relations", "path", "attach_path", "enroll_path", "credentials", "runtime", "mode"),
    *("relay_state", "relay_transport", "required"),
}


def outline(value, prefix=""):
    """Each key's path, with its value if that is a word or a truth, and otherwise its type."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return outline(value[0], f"{prefix}0.")
    if not isinstance(value, dict):
        is_word = prefix[:-1].rpartition(".")[2] in WORDS or isinstance(value, bool)
        return {prefix[:-1]: value if is_word else type(value).__name__}
    return {
        k: v for key, item in value.items() for k, v in outline(item, f"{prefix}{key}.").items()
    }


class Story(Nodes):
    """Notes the exit code and the outline of everything that it runs."""

    def __init__(self, cli):
        super().__init__(cli)
        self.notes = []

    def note(self, what, value, code=0):
        self.notes.append((what, {"exit": code} | outline(value)))
        return value

    def do(self, name, line, *more, **options):
        flags = ("--state-dir", name) if name else ()
        result = self.cli.run(*line.split(), *more, *flags, **options)
        return self.note(f"{name}: {line}", {} if result.code else result.json(), result.code)

    def node(self, name, *flags):
        node = self.up(name, *flags)
        self.note(f"{name}: up", node.ready)
        return node


def assert_agree(sides, tell):
    """Ours may have more keys."""
    stories = [Story(side) for side in sides.with_identities()]
    for story in stories:
        with story:
            tell(story)
    differences = [
        (number, what, key, value, ours.get(key, "absent"))
        for number, ((what, theirs), (_, ours)) in enumerate(
            zip(*(story.notes for story in stories), strict=True)
        )
        for key, value in theirs.items()
        if ours.get(key, "absent") != value
    ]
    assert differences == []


def test_lifetime(sides):
    def tell(story):
        story.do("a", "node status")
        story.do("a", "down")
        node = story.node("a")
        story.do("a", "up", *LOOPBACK)
        story.do("a", "node status")
        story.do("a", "invite create")
        story.do("a", "down")
        story.note("stopped", node.next(), node.wait())
        story.node("a", "--psk-from", f"file:{story.cli.write('psk', PSK)}").kill()
        story.do("a", "node status")
        story.do("a", "down")
        story.do("a", "invite create")
        story.cli.write("loose", PSK, 0o644)
        for flags in (
            f"--psk-from {PSK}",
            "--psk-from kms:a",
            "--psk-from file:loose",
            "--no-relay",
        ):
            story.do("b", f"up {flags}", *LOOPBACK)
        for _ in range(2):
            story.do("c", "enrollment init --issuer-identity provider.toml")

    assert_agree(sides, tell)


def test_joining_and_leaving(sides):
    def tell(story):
        story.node("op", *ENROLL)
        story.do("op", "node status")
        story.do("op", "invite create --ttl 0s")
        story.do("op", "invite create --out token")
        offer = story.do("op", "invite create")
        token = offer["token"]
        story.do("", "invite inspect", token)
        story.do("", "invite inspect -", stdin=token)
        story.do("", "invite inspect", token[:-8])
        story.do("a", "leave")
        story.do("a", "join", token)
        for name in "aab":
            story.do(name, "join --yes", token)
        story.do("op", "invite status", offer["offer_id"])
        story.do("op", "invite revoke", offer["offer_id"])
        story.do("a", "up", *ENROLL, *LOOPBACK)
        story.node("a")
        story.do("a", "node status")
        story.do("a", "join --yes", token)
        for _ in range(2):
            story.do("a", "leave")
        story.do("a", "up", *LOOPBACK)
        story.do("a", "join --yes", token)
        story.do("a", "join --yes --rejoin", token)

    assert_agree(sides, tell)


def test_decisions(sides):
    def tell(story):
        story.node("op", *ENROLL)
        for verb in ("approve", "deny"):
            offer = story.do("op", "invite create --require-approval")
            name = offer["offer_id"]
            story.do("op", f"invite {verb} --subject {KEY}", name)
            device = story.do(verb, "join --yes", offer["token"])["device"]
            story.do(verb, "up", *LOOPBACK)
            story.do("op", "invite status", name)
            for subject in (KEY, device):
                story.do("op", f"invite {verb} --subject", subject, name)
            story.do("op", "invite status", name)
            story.do(verb, "join --yes", offer["token"])
        offer = story.do("op", "invite create --for", CONSUMER.entity_id.hex())
        story.do("other", "join --yes", offer["token"])
        for name in (offer["offer_id"], offer["offer_id"], "00" * 16, "x"):
            story.do("op", "invite revoke", name)
        story.do("op", "invite status", offer["offer_id"])

    assert_agree(sides, tell)


def test_relay(sides):
    def tell(story):
        relay = story.start("relay", "serve", *LOOPBACK)
        address = story.note("ready", relay.next())["relay"]
        story.do("", "relay serve --bind", address)
        story.do("", "relay serve --bind nowhere")
        story.node("op", *ENROLL, "--relay", address)
        story.do("op", "invite create")
        relay.process.send_signal(signal.SIGINT)
        story.note("stopped", relay.next(), relay.wait())

    assert_agree(sides, tell)


@pytest.mark.parametrize("line", ["peer ls", "cap show", "cap query --tag a", "cap nodes"])
def test_temporary_views(sides, line):
    def tell(story):
        story.do("", line)
        story.do("", f"{line} --local --inspect-target")
        story.do("", f"{line} --local --inspect-target --identity provider.toml --node 5")
        story.do("", f"{line} --local --identity absent.toml")

    assert_agree(sides, tell)
    original, ours = sides.json(f"{line} --local --node 5")
    assert original == ours
