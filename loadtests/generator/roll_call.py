"""Makes a master wait for each worker's last results, and notice those that never come.

By itself, a master allows half a second for them, and a worker that died changes no exit code.
"""

import time

import gevent
from locust.rpc import Message
from locust.runners import STATE_MISSING, MasterRunner, WorkerRunner

_BEGAN, _FINISH, _FINISHED = "netmesh_began", "netmesh_finish", "netmesh_finished"
_CLOSING_TIME = 10.0


class RollCall:
    """The master's side."""

    def __init__(self, master: MasterRunner) -> None:
        self._master = master
        self.unfinished: set[str] = set()
        master.register_message(_BEGAN, self._began)
        master.register_message(_FINISHED, self._finished)
        master.environment.events.test_start.add_listener(lambda **_: self.unfinished.clear())
        master.environment.events.test_stop.add_listener(self._collect)

    def _began(self, msg: Message, **_: object) -> None:
        self.unfinished.add(msg.node_id)

    def _finished(self, msg: Message, **_: object) -> None:
        self.unfinished.discard(msg.node_id)

    def _collect(self, **_: object) -> None:
        self._master.send_message(_FINISH)
        patience = self._master.environment.parsed_options.request_timeout + _CLOSING_TIME
        deadline = time.monotonic() + patience
        while self._awaits_a_live_worker() and time.monotonic() < deadline:
            gevent.sleep(0.02)

    def _awaits_a_live_worker(self) -> bool:
        return any(
            worker.id in self.unfinished and worker.state != STATE_MISSING
            for worker in self._master.clients.all
        )


def answer(worker: WorkerRunner) -> None:
    """The worker's side. Call it after adding the listeners that complete the statistics."""
    events = worker.environment.events

    def report(**_: object) -> None:
        results: dict[str, object] = {}
        events.report_to_master.fire(client_id=worker.client_id, data=results)
        worker.send_message("stats", results)
        worker.send_message(_FINISHED)

    worker.register_message(_FINISH, lambda **_: worker.stop())
    events.test_start.add_listener(lambda **_: worker.send_message(_BEGAN))
    events.test_stop.add_listener(report)
