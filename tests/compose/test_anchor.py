"""The profile `anchor`, started by the commands of docs/anchor.md and used from Chromium."""

import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect

from netmesh.transport.udp import UdpNetwork
from tests.anchor.test_console import call, choose, connect, field
from tests.compose.stack import DIRECTORY, check_hardened
from tests.images.engine import ROOT
from tests.support.chromium import chromium

pytestmark = [pytest.mark.browser, pytest.mark.containers, pytest.mark.timeout(900)]


def test_the_docs_end_in_a_call_from_the_console(stack_of):
    port = str(UdpNetwork().free_port("127.0.0.1"))
    stack = stack_of(ANCHOR_PORT=port)
    section = (ROOT / "docs/anchor.md").read_text().partition("## Try it with Compose\n")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    env = os.environ | stack.variables
    stack.variables["COMPOSE_PROFILES"] = "anchor"
    done = subprocess.run(
        ["sh", "-ec", script], cwd=DIRECTORY, env=env, input="", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr + stack.ask("logs").out
    credential = json.loads(done.stdout[done.stdout.rindex("\n{") :])["credential"]

    expect.set_options(timeout=30_000)
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"http://localhost:{port}")
        connect(page, credential)
        expect(page.locator("body")).to_contain_text("2 tools")
        choose(page, "get_current_time")
        field(page, "timezone").fill("Asia/Tokyo")
        expect(call(page)).to_contain_text("+09:00")
        expect(page.locator("#state")).to_have_text("Connected · WebRTC")
        # `time` is open to every member, which admits no browser.
        page.locator("#state").click()
        page.get_by_role("button", name="Disconnect").click()
        wide = stack.mesh("anchor", "anchor", "credential", "mint", "--allow-capability=*")
        connect(page, wide["credential"])
        expect(page.locator("#tools small")).to_have_text(["clock on provider"] * 2)

    [listed] = stack.mesh("consumer", "anchor", "ls")
    assert listed["rtc_addr"] == f"127.0.0.1:{port}"
    containers = stack.inspect()
    for container in containers.values():
        check_hardened(container)
    published = containers["anchor"]["HostConfig"]["PortBindings"].values()
    assert {each["HostIp"] for bindings in published for each in bindings} == {"127.0.0.1"}
    assert credential[40:80] not in stack.ask("logs").out
