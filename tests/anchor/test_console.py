"""The console page in real Chromium, used as a person would use it."""

import json
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from netmesh.transport.udp import UdpNetwork
from netmesh_harness import until
from tests.anchor.travel import MARKUP
from tests.cli.nodes import LOOPBACK, Nodes, await_ready
from tests.support.chromium import chromium
from tests.support.forked import ForkedCli, fork_server

pytestmark = pytest.mark.browser

HERE = Path(__file__).parent


class Stage(Nodes):
    def open(self):
        self.url = f"http://localhost:{UdpNetwork().free_port('127.0.0.1')}"
        self.operator()
        self.join("anchor", self.invite()["token"], "--name", "anchor").json()
        self.start_anchor()
        admit = ("--joined", "op", *LOOPBACK, "--allow-anchor", self.anchor.ready["entity_id"])
        providers = [
            self.start("wrap", "travel", *admit, "--", sys.executable, HERE / "travel.py"),
            self.start("serve", HERE / "shop.py", *admit),
        ]
        assert all(each.next() for each in providers), [each.stderr for each in providers]
        self.browser = self.enter_context(chromium())

    def start_anchor(self):
        serve = ("anchor", "serve", "-vvv", "--joined", "anchor", *LOOPBACK, "--url", self.url)
        self.anchor = await_ready(self.start(*serve))

    def mint(self, *allowed):
        flags = [f"--allow-capability={each}" for each in allowed or ("travel/*", "shop/count")]
        return self.json("anchor", "anchor credential mint", *flags)["credential"]

    def visit(self, fragment="", **options):
        page = self.browser.new_page(**options)
        page.faults = []
        page.on("pageerror", lambda error: page.faults.append(error))
        page.goto(self.url + fragment)
        return page


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    expect.set_options(timeout=30_000)
    home = tmp_path_factory.mktemp("console")
    with fork_server("netmesh.node.managed") as forks, Stage(ForkedCli(home, forks)) as stage:
        stage.open()
        yield stage


@pytest.fixture(scope="module")
def tab(stage):
    with stage.visit() as page:
        page.on("console", lambda said: said.type == "error" and page.faults.append(said.text))
        yield page


@pytest.fixture
def page(stage, tab):
    """Connected. A script's error, or a breach of the content security policy, fails the test."""
    tab.evaluate("localStorage.clear(), history.replaceState(null, '', '/')")
    tab.reload()
    tab.faults.clear()
    tab.credential = stage.mint()
    connect(tab, tab.credential)
    expect(tab.locator("#count")).to_contain_text("5 tools")
    yield tab
    assert [each for each in tab.faults if "ERR_CONNECTION" not in str(each)] == []


def connect(page, credential):
    page.get_by_label("Credential").fill(credential)
    press(page, "Connect")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, tool):
    page.get_by_role("link", name=tool).click()
    expect(page.get_by_role("heading", name=tool)).to_be_visible()


def field(page, name):
    return page.get_by_label(name, exact=True)


def call(page, verdict="Result"):
    press(page, "Call")
    expect(page.locator(".verdict")).to_have_text(verdict)
    return page.locator(".outcome pre").first


def test_search_read_fill_in_and_call(page):
    page.get_by_label("Search tools").fill("next train")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="find_trains")).to_be_visible()
    press(page, "Schema")
    assert json.loads(page.locator("form pre").first.inner_text())["required"][0] == "origin"
    press(page, "Form")
    field(page, "origin").fill("Zürich")
    for name, text, complaint in [
        ("seats", "", "destination is required."),
        ("destination", "Milano", None),
        ("seats", "1,5", "Enter a whole number."),
        ("seats", "10", "The most is 9."),
    ]:
        field(page, name).fill(text)
        if complaint:
            press(page, "Call")
            expect(page.get_by_role("alert")).to_have_text(complaint)
    expect(page.locator(".verdict")).to_have_count(0)
    field(page, "seats").fill("2")
    field(page, "travel_class").select_option("first")
    found = json.loads(call(page).inner_text())
    assert (found["from"], found["fare"]["amount"], found["fare"]["class"]) == (
        "Zürich",
        85,
        "first",
    )


def test_nested_arguments_pass_between_the_form_and_json_unchanged(page):
    choose(page, "plan_trip")
    field(page, "flexible").select_option("false")
    press(page, "Add an item")
    page.keyboard.type("Bern")
    page.get_by_role("group", name="home").get_by_role("button", name="Fill in").click()
    press(page, "Call")
    expect(page.get_by_role("alert")).to_have_text("city is required.")
    press(page, "Leave out")
    press(page, "JSON")
    editor = field(page, "Arguments as JSON")
    assert json.loads(editor.input_value()) == {"stops": [{"city": "Bern"}], "flexible": False}
    odd = {"stops": [], "flexible": True, "budget": None, "home": {"city": ""}, "__proto__": [0]}
    editor.fill(json.dumps(odd))
    press(page, "Form")
    press(page, "JSON")
    assert json.loads(editor.input_value()) == odd
    for text, complaint in [("{", "not JSON"), ('{"id": 9007199254740993}', "too large")]:
        editor.fill(text)
        press(page, "Call")
        expect(page.get_by_role("alert")).to_contain_text(complaint)
    editor.fill('{"stops": [], "flexible": true}')
    expect(call(page)).to_contain_text("12345678901234567891")


def test_progress_shows_and_cancel_reaches_the_tool(page, stage):
    choose(page, "watch_fares")
    press(page, "Call")
    expect(page.get_by_text("Asking the first operator")).to_be_visible()
    choose(page, "count")
    field(page, "to").fill("250")
    expect(call(page)).to_have_text('"50"')
    choose(page, "watch_fares")
    assert page.get_by_role("progressbar").evaluate("bar => bar.position") == 0.25
    press(page, "Cancel")
    expect(page.locator(".verdict")).to_have_text("Cancelled")
    until((stage.cli.home / "cancelled").exists)


def test_text_from_a_tool_stays_text(page):
    choose(page, "brochure")
    expect(page.locator(".about")).to_have_text(MARKUP)
    field(page, "page").select_option(MARKUP)
    expect(call(page)).to_have_text(MARKUP)
    expect(page.locator(".outcome img")).to_have_js_property("naturalWidth", 1)
    assert page.locator("main b, main img").count() == 1
    field(page, "page").select_option("gone")
    call(page, "The tool reported an error")


def test_it_carries_on_after_a_reload_and_a_restart_until_revoked(page, stage):
    choose(page, "count")
    page.reload()
    field(page, "to").fill("1")
    stage.anchor.kill()
    expect(page.locator("#state")).to_have_text("Reconnecting…")
    press(page, "Call")
    stage.start_anchor()
    expect(page.locator(".verdict")).to_have_text("Result")
    expect(page.locator("#state")).to_have_text("Connected · WebRTC")
    stats = stage.cli.json("anchor", "stats", "--joined", "op")
    assert (stats["peers"], stats["ice_direct"]) == (1, 1)
    revoked = stage.json("anchor", "anchor credential revoke --credential", page.credential)
    assert revoked["sessions_ended"] == 1
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_a_refused_credential_says_why_and_a_forgotten_one_is_gone(page, stage):
    with stage.visit() as other:
        for text, why in [
            ("hello", "not a whole credential"),
            (page.credential, "another browser"),
        ]:
            connect(other, text)
            expect(other.get_by_role("alert")).to_contain_text(why)
        connect(other, stage.mint("absent/*"))
        expect(other.get_by_text("--allow-anchor")).to_be_visible()
    page.locator("#state").click()
    press(page, "Disconnect and forget the credential")
    page.reload()
    expect(page.get_by_label("Credential")).to_be_empty()
    expect(page.get_by_label("Credential")).to_be_visible()


def test_a_link_works_on_a_dark_phone_and_the_credential_stays_out_of_urls_and_logs(stage):
    credential, urls = stage.mint(), []
    phone = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "color_scheme": "dark"}
    with stage.visit(f"/#{credential}", **phone) as page:
        page.on("request", lambda request: urls.append(request.url))
        page.on("websocket", lambda socket: urls.append(socket.url))
        press(page, "Connect")
        urls.append(page.url)
        choose(page, "plan_trip")
        expect(page.get_by_label("Search tools")).to_be_hidden()
        assert page.locator("#stage").evaluate("it => it.scrollWidth <= innerWidth")
        expect(page.locator("body")).to_have_css("background-color", "rgb(21, 25, 28)")
        page.go_back()
        expect(page.get_by_label("Search tools")).to_be_visible()
    assert len(urls) >= 3
    assert credential[40:80] not in "".join(urls) + stage.anchor.stderr


def test_an_empty_list_fills_when_its_provider_starts(stage):
    with stage.visit() as page:
        connect(page, stage.mint("late/count"))
        expect(page.locator("#count")).to_have_text("0 tools")
        admit = ("--joined", "op", *LOOPBACK, "--allow-anchor", stage.anchor.ready["entity_id"])
        stage.start("serve", HERE / "shop.py", "--name", "late", *admit)
        expect(page.locator("#count")).to_have_text("1 tool")
