import asyncio
import sys
from contextlib import ExitStack, chdir

import pytest

from loadtests.bench import deployment
from loadtests.bench.keys import NET_MESH
from loadtests.bench.processes import started
from loadtests.echo import mcp_server
from netmesh_harness import until
from tests.support.mcp import read_lines


def wrap(name, directory, *flags):
    words = [NET_MESH, "wrap", name, "--joined", directory, "--allow-members", "--substitutable"]
    return [*words, *flags, "--bind=127.0.0.1:0", "--", sys.executable, "-m", mcp_server.__name__]


@pytest.fixture
def member(tmp_path):
    """The state directory of a device in a mesh whose operator publishes `echo`."""
    with ExitStack() as running:
        with chdir(tmp_path):
            operator = deployment.Operator("127.0.0.1")
            running.enter_context(operator.running())
            directory = asyncio.run(
                deployment.joined_directory(operator.invite(1), "127.0.0.1", tmp_path)
            )
        running.enter_context(started(wrap("echo", operator.directory))).receive()
        yield directory


def test_a_member_finds_its_provider_by_name_and_spreads_over_equivalents(locust, member, tmp_path):
    call = [
        "--service=tool/echo/echo",
        '--request={"arguments": {"text": "sunny"}}',
        "--expect-regex=sunny",
    ]
    with started(wrap("twin", member, "--call-log", calls := tmp_path / "calls")) as twin:
        twin.receive()
        flags = "--provider=echo", "--failover-to=twin/echo", "--run-time=2"
        outcome = locust(f"--joined={member}", *flags, "McpUser")
        assert outcome.status == 0, outcome.log
        until(lambda: read_lines(calls))
    outcome = locust(f"--joined={member}", "--provider=echo", *call, "RpcUser")
    assert outcome.status == 0, outcome.log


def test_an_unknown_provider_fails_the_run(locust, member):
    outcome = locust(f"--joined={member}", "--provider=absent", "RpcUser")
    [error] = outcome.errors
    assert outcome.status == 1
    assert "absent" in error
