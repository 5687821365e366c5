"""A zenoh querier and queryable on one direct TLS link, with no router and no scouting.

By default queries are batched, and one thread sends them and reads their reply channels. Options:
`threads` has a thread for each query; `callbacks` takes replies on zenoh's own thread;
`lowlatency` is the transport that never batches, which goes further than `express` does, with the
handler on zenoh's own thread. It cannot carry more than 64 kB.
"""

import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import zenoh
from zenoh.handlers import Callback

from loadtests.bench import keys
from loadtests.bench.job import Job
from loadtests.bench.meter import Done, Driver, blocking, calling_back, pipelined
from loadtests.bench.processes import free_port


def _open(job: Job, role: dict[str, object]) -> zenoh.Session:
    lowlatency = "lowlatency" in job.options
    tls = {
        "root_ca_certificate": str(keys.AUTHORITY),
        "listen_certificate": str(keys.CERTIFICATE),
        "listen_private_key": str(keys.PRIVATE_KEY),
    }
    transport = {
        "link": {"tls": tls},
        "unicast": {"lowlatency": lowlatency, "qos": {"enabled": not lowlatency}},
        # It would take large payloads past both TLS and the network.
        "shared_memory": {"enabled": False},
    }
    scouting = {"multicast": {"enabled": False}, "gossip": {"enabled": False}}
    config = {"transport": transport, "scouting": scouting, **role}
    return zenoh.open(zenoh.Config.from_json5(json.dumps(config)))


def _body(reply: zenoh.Reply) -> bytes | Exception:
    sample = reply.ok
    return RuntimeError(reply.err.payload.to_string()) if sample is None else bytes(sample.payload)


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    respond, endpoint = job.workload.responder(), f"tls/127.0.0.1:{free_port()}"
    session = _open(job, {"mode": "peer", "listen": {"endpoints": [endpoint]}})
    key = session.declare_keyexpr("answer")

    def answer(query: zenoh.Query) -> None:
        with query:
            query.reply(key, respond(bytes(query.payload)))

    handler = Callback(answer, indirect="lowlatency" not in job.options)
    session.declare_queryable(key, handler, complete=True)
    yield endpoint


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    session = _open(job, {"mode": "client", "connect": {"endpoints": [address]}})
    querier = session.declare_querier(
        "answer",
        # Otherwise a reply is held until the query's final message.
        consolidation=zenoh.ConsolidationMode.NONE,
        congestion_control=zenoh.CongestionControl.BLOCK,
    )

    def submit(request: bytes, done: Done) -> None:
        querier.get(Callback(lambda reply: done(_body(reply)), indirect=False), payload=request)

    def send(request: bytes) -> Callable[[], bytes | Exception]:
        replies = querier.get(payload=request)
        return lambda: _body(replies.recv())

    if "threads" in job.options:
        yield blocking(lambda request: _body(querier.get(payload=request).recv()))
    elif "callbacks" in job.options:
        yield calling_back(submit)
    else:
        yield pipelined(send)
