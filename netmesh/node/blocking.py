"""The SDK for code without an event loop. The node runs on a thread of its own.

Any thread may call. Handlers are plain functions and run on worker threads.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, Self, TypeVar

from netmesh.base.address import HostPort
from netmesh.base.loops import new_event_loop
from netmesh.base.tasks import start_task, stop_tasks
from netmesh.crypto.identity import Identity
from netmesh.node.core import Stats
from netmesh.node.mesh import Mesh
from netmesh.rpc.access import Access
from netmesh.rpc.peer import Peer
from netmesh.rpc.stream import Stream
from netmesh.transport.contact import Contact

if TYPE_CHECKING:
    from netmesh.contracts.tool import Tool

T = TypeVar("T")


class _LoopThread:
    def __init__(self) -> None:
        self._loop = new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="netmesh", daemon=True)
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = threading.Lock()
        self._accepting = True
        self._thread.start()

    def wait(self, work: Callable[[], Awaitable[T]]) -> T:
        """Run `work` on the loop. If the wait is interrupted, as by Ctrl-C, so is the work."""
        outcome: SimpleQueue[tuple[T] | Exception] = SimpleQueue()  # far quicker than a Future
        started: list[asyncio.Task[None]] = []

        async def run() -> None:
            try:
                outcome.put((await work(),))
            except asyncio.CancelledError:
                outcome.put(RuntimeError("the BlockingMesh has closed"))
            except Exception as error:
                outcome.put(error)

        def start() -> None:
            started.append(task := start_task(run(), self._loop))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        if not self._post(start):
            raise RuntimeError("the BlockingMesh has closed")
        try:
            result = outcome.get()
        except BaseException:
            self._post(lambda: started[0].cancel())
            raise
        if isinstance(result, Exception):
            raise result
        return result[0]

    def do(self, action: Callable[[], T]) -> T:
        async def work() -> T:
            return action()

        return self.wait(work)

    def stop(self) -> None:
        async def release_waiters() -> None:
            await asyncio.sleep(0)  # Lets every task start, so that each can report its end.
            await stop_tasks(self._tasks)

        with self._lock:
            self._accepting = False
        asyncio.run_coroutine_threadsafe(release_waiters(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _post(self, callback: Callable[[], object]) -> bool:
        with self._lock:
            if self._accepting:
                self._loop.call_soon_threadsafe(callback)
            return self._accepting


class BlockingStream:
    """`Stream`, with a plain iterator and methods that block."""

    def __init__(self, stream: Stream, thread: _LoopThread) -> None:
        self._stream = stream
        self._thread = thread

    def send(self, item: bytes) -> None:
        self._thread.wait(partial(self._stream.send, item))

    def end(self) -> None:
        self._thread.do(self._stream.end)

    def finish(self) -> None:
        self._thread.wait(self._stream.finish)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        item = self._thread.wait(lambda: anext(self._stream, None))
        if item is None:
            raise StopIteration
        return item


class BlockingPeer:
    """`Peer`, with methods that block."""

    def __init__(self, peer: Peer, thread: _LoopThread) -> None:
        self.contact = peer.contact
        self._peer = peer
        self._thread = thread

    def call(self, service: str, request: bytes = b"", *, timeout: float | None = None) -> bytes:
        return self._thread.wait(partial(self._peer.call, service, request, timeout=timeout))

    @contextmanager
    def stream(self, service: str, *, timeout: float | None = None) -> Iterator[BlockingStream]:
        opening = self._peer.stream(service, timeout=timeout)
        stream = self._thread.wait(opening.__aenter__)
        try:
            yield BlockingStream(stream, self._thread)
        except BaseException:
            stream.wrote_last = False  # Cancel the handler, which must not take this for the end.
            raise
        finally:
            self._thread.wait(partial(opening.__aexit__, None, None, None))

    def close(self) -> None:
        self._thread.do(self._peer.close)


class BlockingMesh:
    """`Mesh`, as `with BlockingMesh(psk=...) as mesh`."""

    def __init__(
        self,
        *,
        psk: bytes,
        bind: str | None = None,
        identity: Identity | None = None,
        metrics_addr: str | None = None,
    ) -> None:
        self._wrap(Mesh(psk=psk, bind=bind, identity=identity, metrics_addr=metrics_addr))

    @classmethod
    def joined(
        cls,
        directory: str | Path | None = None,
        *,
        endpoint: str | None = None,
        bind: str | None = None,
        metrics_addr: str | None = None,
    ) -> Self:
        blocking = cls.__new__(cls)
        blocking._wrap(
            Mesh.joined(directory, endpoint=endpoint, bind=bind, metrics_addr=metrics_addr)
        )
        return blocking

    def _wrap(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self.identity = mesh.identity
        self._running: _LoopThread | None = None

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.callback(self._mesh.workers.shutdown)
            self._running = thread = _LoopThread()
            cleanup.callback(thread.stop)
            thread.wait(self._mesh.__aenter__)
            cleanup.callback(thread.wait, self._mesh.__aexit__)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def contact(self) -> Contact:
        return self._mesh.contact

    @property
    def metrics_address(self) -> HostPort | None:
        return self._mesh.metrics_address

    @property
    def stats(self) -> Stats:
        return self._thread.do(lambda: self._mesh.stats)

    @property
    def unready(self) -> str | None:
        return self._mesh.unready

    @unready.setter
    def unready(self, reason: str | None) -> None:
        self._mesh.unready = reason

    def serve(
        self, name: str, handler: Callable[[bytes], bytes], *, access: Access = Access.OWNER
    ) -> None:
        """A handler that has started cannot be cancelled; its reply is then dropped."""
        threaded = partial(self._mesh.workers.run, handler)
        self._thread.do(partial(self._mesh.serve, name, threaded, access=access))

    def serve_stream(
        self, name: str, handler: Callable[[BlockingStream], None], *, access: Access = Access.OWNER
    ) -> None:
        def threaded(stream: Stream) -> Awaitable[None]:
            return self._mesh.workers.run(handler, BlockingStream(stream, self._thread))

        self._thread.do(partial(self._mesh.serve_stream, name, threaded, access=access))

    def withdraw(self, name: str) -> None:
        self._thread.do(partial(self._mesh.withdraw, name))

    def connect(self, contact: Contact | str) -> BlockingPeer:
        return BlockingPeer(self._thread.wait(partial(self._mesh.connect, contact)), self._thread)

    def announce(self, name: str, access: Access = Access.OWNER) -> None:
        self._thread.wait(partial(self._mesh.announce, name, access))

    def unannounce(self, name: str) -> None:
        self._thread.do(partial(self._mesh.unannounce, name))

    def find(self, name: str) -> BlockingPeer:
        return BlockingPeer(self._thread.wait(partial(self._mesh.find, name)), self._thread)

    def attach(self, directory: BlockingPeer) -> None:
        self._thread.do(partial(self._mesh.attach, directory._peer))

    def serve_tool(self, function: Callable[..., Any], **options: Any) -> "Tool":
        return self._thread.do(partial(self._mesh.serve_tool, function, **options))

    def serve_tools(self, source: object, **options: Any) -> list["Tool"]:
        return self._thread.do(partial(self._mesh.serve_tools, source, **options))

    def use_genesis(self, directory: str | Path) -> None:
        self._thread.do(partial(self._mesh.use_genesis, directory))

    def withdraw_tools(self, *tools: "Tool") -> None:
        self._thread.do(partial(self._mesh.withdraw_tools, *tools))

    def call(self, tool: str, arguments: object = None, *, timeout: float | None = None) -> Any:
        return self._thread.wait(partial(self._mesh.call, tool, arguments, timeout=timeout))

    def call_typed(
        self, tool: str, arguments: object, response: type[T], *, timeout: float | None = None
    ) -> T:
        call = partial(self._mesh.call_typed, tool, arguments, response, timeout=timeout)
        return self._thread.wait(call)

    @property
    def _thread(self) -> _LoopThread:
        if self._running is None:
            raise RuntimeError("the BlockingMesh is not open; use it inside `with`")
        return self._running
