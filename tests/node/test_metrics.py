import asyncio
import secrets
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from netmesh import Access, ConnectError, Mesh, RpcError
from netmesh.base.background import background
from netmesh.rpc.meters import MAX_SERVICES, OTHER

PSK = secrets.token_bytes(32)


async def fetch(mesh, request):
    reader, writer = await asyncio.open_connection(*mesh.metrics_address)
    writer.write(request)
    try:
        return (await reader.read()).decode()
    except ConnectionResetError:
        return ""
    finally:
        writer.close()


async def get(mesh, path):
    head, _, body = (await fetch(mesh, b"GET %b HTTP/1.1\r\n\r\n" % path.encode())).partition(
        "\r\n\r\n"
    )
    return int(head.split()[1]), body


async def scrape(mesh):
    families = text_string_to_metric_families((await get(mesh, "/metrics"))[1])
    return {
        (sample.name.removeprefix("netmesh_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


async def echo(request):
    if request.startswith(b"fail"):
        raise RpcError(0x8000 + int(request[4:]), "as asked")
    return request


@pytest.fixture
async def nodes():
    options = {"psk": PSK, "bind": "127.0.0.1:0", "metrics_addr": "127.0.0.1:0"}
    async with Mesh(**options) as provider, Mesh(**options) as caller:
        provider.serve("echo", echo, access=Access.PUBLIC)
        provider.serve("hidden", echo)
        provider.serve("hang", lambda _: asyncio.Event().wait(), access=Access.PUBLIC)
        yield provider, caller, await caller.connect(provider.contact)


async def test_calls_are_counted_by_service_and_status(nodes):
    provider, caller, peer = nodes
    for _ in range(5):
        await peer.call("echo", b"hello")
    for service, request in [("echo", b"fail7"), ("echo", b"fail9"), ("hidden", b"")]:
        with pytest.raises(RpcError):
            await peer.call(service, request)

    served, made = await scrape(provider), await scrape(caller)
    assert served["calls_served_total", "echo", "ok"] == 5
    assert served["calls_served_total", "echo", "application"] == 2
    assert served["calls_served_seconds_bucket", "+Inf", "echo"] == 7
    assert served["calls_served_seconds_sum", "echo"] > 0
    assert served["calls_refused_total", "denied"] == 1
    assert served["sessions", "direct"] == served["handshakes_total",] == 1
    assert served["round_trip_seconds", "max"] > 0
    assert made["calls_made_total", "ok"] == 5
    assert made["calls_made_total", "denied"] == 1
    assert made["calls_made_seconds_count",] == 8


async def test_queues_show_work_in_progress_and_totals_outlive_connections(nodes):
    provider, caller, peer = nodes
    hanging = asyncio.create_task(peer.call("hang"))
    await asyncio.sleep(0)
    await peer.call("echo", bytes(100_000))
    assert (await scrape(caller))["queue_depth", "calls_in_flight"] == 1
    assert (await scrape(provider))["queue_depth", "handlers_running"] == 1

    peer.close()
    with pytest.raises(RpcError):
        await hanging
    after = await scrape(caller)
    assert after["sessions", "direct"] == 0
    assert after["sent_bytes_total",] > 100_000


async def test_tasks_are_counted(nodes):
    before = (await scrape(nodes[0]))["tasks",]
    async with background(*(asyncio.Event().wait() for _ in range(50))):
        assert (await scrape(nodes[0]))["tasks",] >= before + 45


async def test_a_peer_cannot_invent_a_label(nodes):
    provider, _, peer = nodes
    await peer.call("echo")
    before = await scrape(provider)
    for number in range(50):
        with pytest.raises(RpcError):
            await peer.call(f'made-up"\n{number}')
    with socket.socket(type=socket.SOCK_DGRAM) as stranger:
        stranger.sendto(b"garbage", tuple(provider.contact.address))
    await peer.call("echo")

    after = await scrape(provider)
    assert after.keys() == before.keys()
    assert after["calls_refused_total", "denied"] == 50
    assert after["dropped_datagrams_total", "malformed"] == 1


async def test_services_past_the_bound_share_one_label(nodes):
    provider, _, peer = nodes
    for number in range(MAX_SERVICES + 10):
        provider.serve(f"tool/{number}", echo, access=Access.PUBLIC)
        await peer.call(f"tool/{number}")
    served = {key[1]: n for key, n in (await scrape(provider)).items() if "ok" in key[2:]}
    assert len(served) == MAX_SERVICES + 1
    assert served[OTHER] == 10


async def test_readiness_follows_the_node(nodes):
    provider, *_ = nodes
    assert await get(provider, "/readyz") == (200, "ok\n")
    provider.unready = "loading"
    assert await get(provider, "/readyz?verbose") == (503, "loading\n")
    assert await get(provider, "/healthz") == (200, "ok\n")
    assert (await get(provider, "/"))[0] == 404


async def test_bad_and_idle_clients_do_not_block_a_scrape(nodes):
    provider, *_ = nodes
    idlers = [await asyncio.open_connection(*provider.metrics_address) for _ in range(100)]
    assert await fetch(provider, b"x" * 100_000) == ""
    assert " 405 " in await fetch(provider, b"\xff\r\n\r\n")
    assert (await get(provider, "/healthz"))[0] == 200
    for _, writer in idlers:
        writer.close()


async def test_a_taken_address_is_an_error_that_names_it(nodes):
    taken = str(nodes[0].metrics_address)
    with pytest.raises(ConnectError, match=f"metrics address {taken}: Address already in use"):
        async with Mesh(psk=PSK, metrics_addr=taken):
            pass


async def test_calls_that_wait_for_a_lost_provider_are_counted(nodes):
    provider, caller, peer = nodes
    await provider.__aexit__()
    while caller.stats.connections:
        await scrape(caller)
    waiting = asyncio.gather(*(peer.call("echo") for _ in range(3)), return_exceptions=True)
    assert (await scrape(caller))["queue_depth", "calls_waiting"] == 3
    peer.close()
    await waiting
    assert (await scrape(caller))["queue_depth", "calls_waiting"] == 0
