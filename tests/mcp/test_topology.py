"""Several providers, large catalogues, and providers that come and go."""

import signal
import time

from tests.support.mcp import text_of, until

ECHO_ONLY = ["--only", "echo"]


def test_the_first_search_finds_the_last_of_a_thousand_tools(bridge):
    provider = bridge.wrap(server=["--only", "--generate", 1000, "--page-size", 64])
    host = bridge.serve(provider)
    assert host.search("tool_0999")[0]["cap_id"] == provider.cap("tool_0999")
    assert host.call("net_search_capabilities", query="")["structuredContent"]["total"] == 1000
    assert host.pinned_tools() == []


def test_providers_attached_to_a_hub_are_found_and_called_under_their_own_policy(bridge):
    hub = bridge.wrap(identity="hub", allow=[], server=ECHO_ONLY)
    first = bridge.wrap(via=hub, server=ECHO_ONLY)
    twin = bridge.wrap(via=hub, server=["--only", "mirror"])
    other = bridge.wrap(via=hub, identity="other", server=ECHO_ONLY)
    closed = bridge.wrap(via=hub, identity="closed", allow=[], server=ECHO_ONLY)
    reachable = {first: first.cap("echo"), twin: twin.cap("mirror"), other: other.cap("echo")}
    for cap_id in (*reachable.values(), hub.cap("echo"), closed.cap("echo")):
        bridge.pins.approve(cap_id)

    host = bridge.serve(hub)
    assert {row["cap_id"] for row in host.search()} == set(reachable.values())
    assert len({tool["name"] for tool in host.pinned_tools()}) == 3
    for provider, cap_id in reachable.items():
        assert not host.invoke(cap_id, message=cap_id)["isError"]
        assert [call["arguments"] for call in provider.invocations()] == [{"message": cap_id}]
    for provider in (hub, closed):
        assert "did not run" in text_of(host.invoke(provider.cap("echo"), message="hi"))
        assert provider.invocations() == []


def test_a_provider_may_attach_later_and_leave(bridge):
    hub = bridge.wrap(identity="hub", server=["--only"])
    host = bridge.serve(hub)
    bridge.pins.approve(f"{bridge.identity('provider').node_id}/echo")
    assert host.search() == []

    provider = bridge.wrap(via=hub, server=ECHO_ONLY)
    host.notification()
    assert text_of(host.invoke(provider.cap("echo"), message="hi")) == "hi"
    provider.close()
    host.notification()
    assert host.search() == []


def test_a_frozen_provider_does_not_hold_up_the_others(bridge):
    hub = bridge.wrap(identity="hub", server=ECHO_ONLY)
    frozen = bridge.wrap(via=hub, server=ECHO_ONLY)
    frozen.process.send_signal(signal.SIGSTOP)
    bridge.callback(frozen.process.send_signal, signal.SIGCONT)
    host = bridge.serve(hub, "--allow-capability", hub.cap("echo"))
    started = time.monotonic()
    assert text_of(host.invoke(hub.cap("echo"), message="hi")) == "hi"
    assert [row["cap_id"] for row in host.search()] == [hub.cap("echo")]
    assert time.monotonic() - started < 5


def test_a_killed_provider_is_reported_and_then_used_again_without_a_replay(bridge):
    provider = bridge.wrap()
    for tool in ("echo", "sleep", "tool_0000"):
        bridge.pins.approve(provider.cap(tool))
    host = bridge.serve(provider)
    uncertain = host.begin_invoke(provider.cap("sleep"), seconds=3600)
    until(provider.invocations)
    provider.kill()
    assert "may have run" in text_of(host.answer(uncertain, timeout=10)["result"])
    unsent = host.answer(host.begin_invoke(provider.cap("echo"), message="lost"), timeout=10)
    assert "unreachable" in text_of(unsent["result"])
    assert "did not run" in text_of(unsent["result"])

    again = bridge.wrap("--bind", provider.address, server=["--generate", 1])
    started = time.monotonic()
    assert text_of(host.invoke(provider.cap("echo"), message="back")) == "back"
    assert time.monotonic() - started < 5
    assert text_of(host.invoke(provider.cap("tool_0000"), message="new")) == "new"
    assert [call["arguments"]["message"] for call in again.invocations()] == ["back", "new"]


def test_a_killed_attached_provider_is_replaced_by_its_successor(bridge):
    hub = bridge.wrap(identity="hub", server=["--only"])
    provider = bridge.wrap(via=hub)
    host = bridge.serve(hub, "--allow-capability", provider.cap("echo"))
    assert not host.invoke(provider.cap("echo"), message="hi")["isError"]
    provider.kill()
    again = bridge.wrap(via=hub, server=["--generate", 1])
    until(lambda: host.search("tool_0000"), timeout=5)
    assert text_of(host.invoke(provider.cap("echo"), message="back")) == "back"
    assert len(again.invocations()) == 1


def test_a_call_waits_for_a_restarted_provider_whose_server_is_slow_to_start(bridge):
    provider = bridge.wrap()
    host = bridge.serve(provider, "--allow-capability", provider.cap("echo"))
    assert host.search("echo")
    provider.close()
    restarted = bridge.start_wrap("--bind", provider.address, server=["--start-delay", "1.5"])
    assert text_of(host.invoke(provider.cap("echo"), message="hi")) == "hi"
    assert len(restarted.invocations()) == 1


def test_a_provider_restarted_with_allow_admits_a_running_consumer(bridge):
    provider = bridge.wrap(allow=[])
    host = bridge.serve(provider, "--allow-capability", provider.cap("echo"))
    advice = text_of(host.invoke(provider.cap("echo"), message="hi"))
    provider.close()
    bridge.wrap("--bind", provider.address, *advice.split("`")[1].split(), allow=[])
    assert text_of(host.invoke(provider.cap("echo"), message="hi")) == "hi"
