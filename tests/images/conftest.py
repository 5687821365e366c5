import os
import secrets

import pytest

from tests.images.engine import ANCHOR, AUTHORITY, KEYS, NODE, RELAY, ROOT, Engine, mount, run
from tests.support.cli import Cli

HOST_USER = 4242


@pytest.fixture(scope="session")
def images():
    result = run("make", "images", "example-image")
    assert result.code == 0, result.err


@pytest.fixture
def engine(images):
    with Engine() as engine:
        yield engine


@pytest.fixture(
    params=[NODE, RELAY, AUTHORITY, ANCHOR], ids=["node", "relay", "authority", "anchor"]
)
def image(request):
    return request.param


@pytest.fixture
def keys(tmp_path):
    """A directory with `psk` and `identity`, which belong to neither root nor the image's user."""
    cli = Cli(tmp_path / "keys")
    cli.home.chmod(0o700)
    cli.json("identity", "generate", "--out", "identity")
    cli.write("psk", secrets.token_hex(32))
    for path in (cli.home / "identity", cli.home / "psk"):
        path.chmod(0o644)
        if os.geteuid() == 0:
            os.chown(path, HOST_USER, HOST_USER)
    return cli.home


@pytest.fixture
def mounted_keys(keys):
    """Each file mounted by itself and read-only, as Compose does it."""
    return [
        *mount(keys / "identity", "/run/secrets/identity"),
        *mount(keys / "psk", "/run/secrets/psk"),
    ]


@pytest.fixture
def wrap(engine, mounted_keys):
    """Start `wrap` on a shell script, in which "$@" is the tests' MCP server."""
    options = [*mounted_keys, *mount(ROOT / "tests/support/mcp_server.py", "/server.py")]

    def start(script='exec "$@"', *more):
        server = ["sh", "-c", script, "sh", "python", "/server.py"]
        return engine.start(
            "wrap", "test", "--listen", *KEYS, "--", *server, options=[*options, *more]
        )

    return start
