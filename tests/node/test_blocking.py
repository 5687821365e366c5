import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import netmesh
from netmesh import Access, BlockingMesh, RpcError, Status, UsageError, current_caller
from netmesh.node.operator import Operator

PSK = os.urandom(32)


@pytest.fixture
def pair():
    threads = threading.active_count()
    with BlockingMesh(psk=PSK, bind="127.0.0.1:0") as provider, BlockingMesh(psk=PSK) as caller:
        yield provider, caller, caller.connect(str(provider.contact))
    assert threading.active_count() == threads


def test_threads_call_blocking_handlers_at_once(pair):
    provider, caller, peer = pair
    together = threading.Barrier(8)

    def handler(request):
        together.wait(30)
        return request + current_caller().entity_id

    provider.serve("meet", handler, access=Access.PUBLIC)
    requests = [b"%d" % number for number in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda request: peer.call("meet", request), requests))
    assert replies == [request + caller.identity.entity_id for request in requests]


def test_errors_and_deadlines_reach_the_calling_thread(pair):
    provider, _, peer = pair
    release = threading.Event()
    provider.serve("private", bytes)
    provider.serve("stuck", lambda _: bytes(release.wait(30)), access=Access.PUBLIC)
    for service, status, timeout in [
        ("private", Status.DENIED, 30),
        ("stuck", Status.TIMEOUT, 0.05),
    ]:
        with pytest.raises(RpcError) as failure:
            peer.call(service, timeout=timeout)
        assert failure.value.status == status
    release.set()


def test_streams_flow_both_ways(pair):
    provider, _, peer = pair

    def shout(stream):
        for item in stream:
            stream.send(item.upper())

    provider.serve_stream("shout", shout, access=Access.PUBLIC)
    with peer.stream("shout") as stream:
        for item in (b"a", b"", b"b"):
            stream.send(item)
        stream.end()
        assert list(stream) == [b"A", b"", b"B"]


def test_an_upload_that_raises_is_not_taken_for_a_whole_one(pair):
    provider, _, peer = pair
    outcomes, done = [], threading.Event()

    def store(stream):
        try:
            outcomes.append(list(stream))
        except RpcError as error:
            outcomes.append(error.status)
        done.set()

    def upload():
        with peer.stream("store") as stream:
            assert peer.call("started")
            stream.send(b"half")
            raise KeyError

    provider.serve_stream("store", store, access=Access.PUBLIC)
    provider.serve("started", lambda _: b"yes", access=Access.PUBLIC)
    with pytest.raises(KeyError):
        upload()
    assert done.wait(30)
    assert outcomes == [Status.CANCELLED]


def test_closing_releases_a_thread_that_is_waiting():
    reading = threading.Event()

    def handler(stream):
        reading.set()
        list(stream)

    def wait_for_item():
        with peer.stream("wait") as stream:
            next(stream)

    with ThreadPoolExecutor(1) as pool, BlockingMesh(psk=PSK, bind="127.0.0.1:0") as provider:
        provider.serve_stream("wait", handler, access=Access.PUBLIC)
        with BlockingMesh(psk=PSK) as caller:
            peer = caller.connect(provider.contact)
            waiting = pool.submit(wait_for_item)
            assert reading.wait(30)
        assert isinstance(waiting.exception(30), RpcError | RuntimeError)
    with pytest.raises(RuntimeError, match="closed"):
        peer.call("wait")


def test_a_psk_of_the_wrong_shape_is_refused_unshown():
    with pytest.raises(UsageError, match="32 bytes") as failure:
        BlockingMesh(psk=PSK.hex())
    assert PSK.hex() not in str(failure.value)


def test_every_public_name_loads():
    assert [getattr(netmesh, name).__name__ for name in netmesh.__all__] == netmesh.__all__


@pytest.mark.parametrize("error", [SystemExit, KeyboardInterrupt, StopIteration, GeneratorExit])
def test_no_exception_of_a_handler_stops_the_node(error):
    def fail(_):
        raise error

    with BlockingMesh(bind="127.0.0.1:0", psk=os.urandom(32)) as mesh:
        mesh.serve("fail", fail)
        with pytest.raises(RpcError) as failure:
            mesh.connect(mesh.contact).call("fail", timeout=30)
        assert failure.value.status == Status.HANDLER_ERROR
        assert mesh.stats.connections == 2


async def test_a_script_runs_from_a_state_directory(tmp_path):
    def script():
        with BlockingMesh.joined(tmp_path) as provider, BlockingMesh.joined(tmp_path) as caller:
            provider.serve("upper", bytes.upper)
            provider.announce("shouting")
            return caller.find("Shouting").call("upper", b"hello")

    async with Operator(tmp_path, bind="127.0.0.1:0"):
        assert await asyncio.to_thread(script) == b"HELLO"
