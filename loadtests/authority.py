"""Load for a Genesis authority: `locust -f loadtests/authority.py --help`. See docs/loadtests.md.

This is a file of its own, because its user blocks on sockets and the mesh's users share a loop.
"""

import logging
import secrets
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from time import perf_counter
from typing import Any

import gevent
from genesis_mesh.crypto import verify_model_signature
from genesis_mesh.models.context import BoundaryDecision
from genesis_mesh.models.revocation import CertificateRevocationList
from genesis_mesh.trust.context import verify_boundary_decision
from genesis_mesh.trust.key_succession import verify_key_history
from locust import User, events, task
from locust.env import Environment
from locust.runners import MasterRunner, WorkerRunner
from nacl.signing import SigningKey

from loadtests.generator import hooks, options, roll_call, verdict
from loadtests.generator.tally import Tally
from netmesh import NetMeshError, UsageError
from netmesh.base import paths
from netmesh.genesis import key_files
from netmesh.genesis.client import AuthorityClient, Operator
from netmesh.genesis.server.config import load_config

_CAPABILITY = "loadtest/echo"
_ROLES = ["role:service:loadtest"]
_PAUSE_AFTER_FAILURE = 0.1


class AuthorityUser(User):
    """Fetches the revocation list and asks for a decision, and verifies each one's signature."""

    kind = "authority"

    def on_start(self) -> None:
        self._options = self.environment.parsed_options
        self._tally = Tally(self.environment)
        self._attestation: str | None = None

    @task
    def take_a_turn(self) -> None:
        if self._attestation is None:
            self._timed("set-up", self._set_up)
        else:
            self._timed("revocation list", self._fetch_list)
            self._timed("decision", self._decide)

    def _timed(self, name: str, request: Callable[[], bool]) -> None:
        began, pause = perf_counter(), 1 / self._options.pace if self._options.pace else 0
        try:
            if not request():
                raise NetMeshError("wrong reply")
        except (NetMeshError, OSError, ValueError, LookupError) as error:
            self._tally.fail(self.kind, name, perf_counter() - began, str(error))
            pause = max(pause, _PAUSE_AFTER_FAILURE)
        else:
            if name == "set-up":
                return
            self._tally.row(self.kind, name).seconds.append(perf_counter() - began)
            self._tally.flush()
        gevent.sleep(max(0, began + pause - perf_counter()))

    def _set_up(self) -> bool:
        self._client, self._operator, root = _connect(self._options)
        view = self._client.request("GET", "/na/key-history").require()
        checked = verify_key_history(view["genesis"], view["successions"], root)
        if checked.verified:
            self._history = checked.history
            body = {
                "subject_id": f"loadtest-{secrets.token_hex(4)}",
                "roles": _ROLES,
                "claims": {"capabilities": [_CAPABILITY]},
                "validity_hours": 24,
            }
            self._attestation = self._post("/admin/attestations", body)["attestation_id"]
        return bool(checked.verified)

    def _fetch_list(self) -> bool:
        crl = CertificateRevocationList(**self._client.request("GET", "/crl").require())
        keys = self._history.keys_at(crl.issued_at)
        return any(
            verify_model_signature(crl, each, key) for each in crl.signatures for key in keys
        )

    def _decide(self) -> bool:
        context = secrets.token_hex(16)
        body = {
            "attestation_id": self._attestation,
            "requested_capability": _CAPABILITY,
            "context": {"context_id": context},
        }
        decision = BoundaryDecision(**self._post("/admin/boundary/evaluate", body)["decision"])
        result = verify_boundary_decision(decision, self._history)
        return bool(result.accepted and result.authorized and decision.context_id == context)

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        return self._client.request("POST", path, body=body, operator=self._operator).require()


def _connect(chosen: Any) -> tuple[AuthorityClient, Operator, str]:
    if chosen.authority_config is None:
        raise UsageError("AuthorityUser needs --authority-config")
    config = load_config(paths.expand(chosen.authority_config))
    for key in ("authority_url", "root_public_key", "operator_key_file"):
        if getattr(config, key) is None:
            raise UsageError(f"--authority-config has no {key}")
    client = AuthorityClient(
        config.authority_url,
        audience=config.authority_public_key,
        ca_file=config.ca_file,
        allow_http_loopback=config.allow_http_loopback,
        timeout=chosen.request_timeout,
    )
    key = SigningKey(key_files.read_private(config.operator_key_file).seed)
    return client, Operator(config.operator_key_id, key), config.root_public_key


@events.init_command_line_parser.add_listener
def _add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("netmesh: the authority")
    group.add_argument("--authority-config", metavar="PATH", help="Its first boot's mcp.json.")
    options.add_pacing(group)
    verdict.add_options(parser)


@events.init.add_listener
def _take_role(environment: Environment, **_: object) -> None:
    runner = environment.runner
    if isinstance(runner, WorkerRunner):
        roll_call.answer(runner)
    elif isinstance(runner, MasterRunner):
        hooks.judge(environment, [AuthorityUser.kind], roll_call.RollCall(runner).unfinished)
    else:
        try:
            _connect(environment.parsed_options)
        except (NetMeshError, OSError) as error:
            logging.getLogger("loadtest").error("%s", error)
            sys.exit(UsageError.exit_code)
        hooks.judge(environment, [AuthorityUser.kind], set())


hooks.stop_the_csv_writer_on_quit(events)
