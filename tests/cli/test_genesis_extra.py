"""Without the Genesis core. This is outside tests/genesis, so that Python 3.11 runs it."""

import sys

import pytest

HIDE_THE_CORE = "import sys; sys.modules['genesis_mesh'] = None"
WITHOUT_THE_CORE = f"{HIDE_THE_CORE}; from netmesh.cli.main import main; main()"


@pytest.mark.parametrize(
    "line", ["init --bootstrap-out o", "serve", "backup --out b", "restore --from b"]
)
def test_an_authority_command_says_what_to_install(cli, line):
    cli.program = sys.executable
    code, out, err = cli.run("-c", WITHOUT_THE_CORE, "genesis", "authority", *line.split())
    [message] = err.splitlines()
    assert (code, out) == (1, "")
    assert message.endswith("pip install 'netmesh[genesis]'")
    assert ("needs Python 3.12" in message) == (sys.version_info < (3, 12))
    assert list(cli.home.iterdir()) == []


@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_the_mcp_server_says_what_to_install(cli, flags):
    cli.program = sys.executable
    code, out, err = cli.run("-c", f"{HIDE_THE_CORE}; import genesismesh_mcp.__main__", *flags)
    [message] = err.splitlines()
    assert (code, out) == (1, "")
    assert message.startswith("genesismesh-mcp: ")
    assert message.endswith("pip install 'netmesh[genesis]'")
    assert ("needs Python 3.12" in message) == (sys.version_info < (3, 12))
