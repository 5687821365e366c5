"""Where the two agree on links: exit codes, JSON keys, and the values that are words."""

from itertools import product

import pytest

from netmesh_harness import until
from tests.cli.nodes import await_ready
from tests.conformance.test_nodes import ENROLL, assert_agree

pytestmark = pytest.mark.conformance

CHANNEL = "fleet.telemetry"
GRANTS = (
    *("--subnet-issuer-grant", "issuer.grant", "--subnet-issuer-key", "i.toml"),
    *("--channel-grant", "channel.grant"),
)
DIFFERENT = {
    "subnet leave": ("credentials", "dropped"),
    "channel join": ("publish_ready", "publish_detail"),
}
"""Ours keeps a left credential for its status, and a device's message reaches subscribers."""


def start_operator(story):
    """Return the org's id and the operator's address."""

    def offline(line):
        return story.cli.run(*line.split()).json()

    root, issuer = (offline(f"subnet keygen --out {n}.toml")["entity_id_hex"] for n in "ri")
    channel = offline("identity generate --out chan.toml")["public_key_hex"]
    org = offline("org keygen --out org.toml")["org_id_hex"]
    offline("org audience-keygen --org-key org.toml --out org.aud")
    offline(
        f"subnet issue-issuer --root-key r.toml --authority {root} --issuer {issuer} --scope 3 "
        "--max-rights attach --out issuer.grant"
    )
    key = story.up("op", *ENROLL).ready["enrollment"]["issuer"]
    story.run("op", "down")
    offline(
        f"channel issue-grant --root-identity chan.toml --issuer {key} --channel {CHANNEL} "
        "--out channel.grant"
    )
    address = story.node("op", *ENROLL, *GRANTS).ready["bind"]
    story.do("op", f"channel invite {CHANNEL} --rights subscribe")
    story.json("op", "channel serve", CHANNEL, "--token-root", channel)
    return org, address


def restart_operator(story, address):
    """The original ignores a device for up to 20 s while it remembers that one's last session."""
    story.json("op", "down")
    await_ready(story.start("up", "--state-dir", "op", "--bind", address, *ENROLL, *GRANTS))


def test_links_and_leaving(sides):
    def tell(story):
        org, address = start_operator(story)
        for beyond in ("--subnet 4", "--subnet 3 --subnet-rights route", f"--channel {CHANNEL}"):
            story.do("op", f"invite create {beyond}")
        terms = f"--subnet 3.7 --channel {CHANNEL} --channel-rights subscribe --org {org}"
        offer = story.do("op", "invite create", *terms.split())
        story.do("", "invite inspect", offer["token"])
        device = story.do("dev", "join --yes", offer["token"])["device"]
        decision = offer["offer_id"], "--subject", device
        signing = "--org-key", "org.toml", "--audience", "org.aud"
        story.do("op", "invite approve", *decision)
        story.do("op", "org approve", *decision, *signing)
        story.do("dev", "join --yes", offer["token"])
        restart_operator(story, address)
        story.node("dev")
        story.do("dev", "node status")

        link = story.do("op", "subnet invite 3.8")["token"]
        story.do("other", "join --yes", link)
        story.do("dev", "subnet join --yes", link)
        story.do("dev", "subnet join --yes --switch", link)
        for line in ("subnet activate 3.7", "subnet leave 3.8", "subnet leave 3.7"):
            story.do("dev", line)
        story.do("dev", "subnet leave 3.9")
        link = story.do("op", f"channel invite {CHANNEL} --rights publish")["token"]
        story.do("dev", "channel join --yes", link)
        story.do("dev", "channel leave")
        story.do("dev", "channel join --yes", link)
        story.do("dev", "channel leave", CHANNEL)
        story.do("dev", "org leave")

        restart_operator(story, address)
        story.note("org_state", story.up("dev").ready["org_state"])
        offer = story.do("op", "org invite", org)
        story.do("dev", "org join --yes", offer["token"])
        story.do("op", "org approve", offer["offer_id"], "--subject", device, *signing)
        until(lambda: story.status("dev").get("org") == org)
        story.do("dev", "leave")
        for (what, outline), (verb, keys) in product(story.notes, DIFFERENT.items()):
            for key in keys if verb in what else ():
                outline.pop(key, None)

    assert_agree(sides, tell)
