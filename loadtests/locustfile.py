"""Load for a mesh: `locust -f loadtests/locustfile.py --help`. See docs/loadtests.md."""

from locust import events

from loadtests.generator import hooks
from loadtests.generator.users import ChurnUser, McpUser, RpcUser, StreamUser

__all__ = ["ChurnUser", "McpUser", "RpcUser", "StreamUser"]

hooks.install(events)
