import contextlib
import socketserver
import threading
from http.server import BaseHTTPRequestHandler

import pytest


class Scripted(socketserver.ThreadingTCPServer):
    """A stand-in authority that sends `answer(path)` as raw bytes, for odd replies."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.config = {"authority_url": self.url, "allow_http_loopback": True}
        self.requests, self.keeps_alive = [], False
        self.released = threading.Event()
        self.reply(b"{}")

    @staticmethod
    def response(body, status=200, kind="application/json", extra=""):
        head = f"HTTP/1.1 {status} X\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}\r\n"
        return f"{head}{extra}\r\n".encode() + body

    def reply(self, body, **options):
        self.answer = lambda _: self.response(body, extra="Connection: close\r\n", **options)

    def stall(self, _):
        self.released.wait(60)
        return self.response(b"{}")


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, self.client_address[1], self.headers, self.body))
        self.close_connection = not self.server.keeps_alive
        with contextlib.suppress(OSError):
            self.wfile.write(self.server.answer(self.path))

    do_POST = do_GET


@pytest.fixture
def scripted():
    with Scripted() as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()
