"""netmesh's typed tools: a model of three fields each way, built and checked at both ends."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import BaseModel

from loadtests.bench.job import Job
from loadtests.bench.keys import PSK
from loadtests.bench.meter import Driver, awaiting
from netmesh import Access, Mesh


class Note(BaseModel):
    text: str
    priority: int
    urgent: bool


@asynccontextmanager
async def serve(job: Job) -> AsyncIterator[str]:
    respond = job.workload.responder()

    async def answer(note: Note) -> Note:
        text = respond(note.text.encode()).decode()
        return Note(text=text, priority=note.priority + 1, urgent=False)

    async with Mesh(bind="127.0.0.1:0", psk=PSK) as mesh:
        mesh.serve_tool(answer, access=Access.PUBLIC, server="bench")
        yield str(mesh.contact)


@asynccontextmanager
async def connect(job: Job, address: str) -> AsyncIterator[Driver]:
    async with Mesh(bind="127.0.0.1:0", psk=PSK) as mesh:
        mesh.attach(await mesh.connect(address))

        async def ask(request: bytes) -> bytes:
            note = Note(text=request.decode(), priority=1, urgent=True)
            return (await mesh.call_typed("answer", note, Note)).text.encode()

        yield awaiting(ask)
