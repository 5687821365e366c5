"""Serves a WSGI application under gunicorn, on sockets that are already bound.

The worker extends gunicorn's threaded one, whose version the core pins. That one waits without end
for a silent client, and serves either all of its sockets with TLS or none.
"""

import logging
import socket
import ssl
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from genesis_mesh.observability.logging import RedactionFilter
from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import TConn, ThreadWorker

from netmesh.genesis.authority.polls import reuse_revocation_list

THREADS = 16
PATIENCE = 15
"""Seconds for which a client may be silent, before, within or between requests."""
_GRACE = 5
_MONITOR_PATHS = ("/healthz", "/readyz", "/metrics")


@dataclass(frozen=True)
class Site:
    load: Callable[[], Any]
    """Makes the application. Each worker calls it, since a database connection cannot be forked."""
    public: socket.socket
    tls: ssl.SSLContext | None
    monitor: socket.socket | None
    """Gets plain HTTP, and only the health checks and the metrics."""
    workers: int
    on_ready: Callable[[], None]
    on_stop: Callable[[], None]


def run(site: Site) -> None:
    """Serve until a signal comes. This ends by `SystemExit`, as it does in every worker."""
    for handler in logging.getLogger().handlers:
        handler.addFilter(_name_the_cause)
        handler.addFilter(RedactionFilter())
    _Server(site).run()


def _name_the_cause(record: logging.LogRecord) -> bool:
    """The core logs only "API client error", and keeps what happened in the record's fields."""
    fields = vars(record)
    if "request_id" in fields and "code" in fields:
        facts = " ".join(str(fields[name]) for name in ("status", "code", "path") if name in fields)
        cause = str(fields.get("exception", "")).strip().splitlines()[-1:]
        record.msg, record.args = ": ".join([record.getMessage(), facts, *cause]), ()
    return True


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, site: Site) -> None:
        self.site = site
        self.monitor = site.monitor and site.monitor.getsockname()
        self._binds = [f"fd://{each.detach()}" for each in (site.public, site.monitor) if each]
        super().__init__()

    def load_config(self) -> None:
        site = self.site
        settings = {
            "bind": self._binds,
            "workers": site.workers,
            "worker_class": f"{__name__}.{_Worker.__name__}",
            "threads": THREADS,
            "keepalive": PATIENCE,
            "graceful_timeout": _GRACE,
            "logger_class": _Log,
            # The core decides which proxies to believe.
            "forwarded_allow_ips": "",
            "post_worker_init": lambda worker: site.on_ready() if worker.age == 1 else None,
            "on_exit": lambda arbiter: site.on_stop(),
        }
        for name, value in settings.items():
            self.cfg.set(name, value)

    def load(self) -> Callable[[dict[str, Any], Any], Iterable[bytes]]:
        application = self.site.load()
        reuse_revocation_list(application)

        def respond(environ: dict[str, Any], start: Any) -> Any:
            client = environ["gunicorn.socket"]
            if isinstance(client, ssl.SSLSocket):
                environ["wsgi.url_scheme"] = "https"
            elif self._is_monitor(client) and environ["PATH_INFO"] not in _MONITOR_PATHS:
                start("404 Not Found", [("Content-Type", "text/plain")])
                return [b"try /metrics, /healthz or /readyz\n"]
            return application(environ, start)

        return respond

    def _is_monitor(self, client: socket.socket) -> bool:
        return bool(self.monitor and client.getsockname()[1] == self.monitor[1])


class _Worker(ThreadWorker):  # type: ignore[misc]
    def accept(self, server: Any, listener: Any) -> None:
        """Treat a new connection as one that was kept alive, so that it has a deadline."""
        with suppress(OSError):
            client, address = listener.accept()
            if (tls := self.app.site.tls) and server != self.app.monitor:
                client = tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
            connection = TConn(self.cfg, client, address, server)
            connection.init()
            self.nr_conns += 1
            kept: Any = Future()
            kept.conn = connection
            kept.set_result((True, connection))
            self.finish_request(kept)

    def handle(self, connection: Any) -> Any:
        connection.sock.settimeout(PATIENCE)
        return super().handle(connection)


class _Log(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        """Leave the level and the format to this program's own log."""
        self.error_log.propagate = True

    def exception(self, message: str, *args: Any, **kwargs: Any) -> None:
        if not isinstance(sys.exception(), TimeoutError):  # A silent client is not our fault.
            super().exception(message, *args, **kwargs)
