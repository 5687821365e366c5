"""The examples that docs/images.md shows."""

import json

import pytest

from tests.images.engine import KEYS, ROOT, TIME_SERVER, mount

CALL_ECHO = """if True:
    import sys
    from netmesh import BlockingMesh
    with BlockingMesh(psk=bytes.fromhex(open("/run/secrets/psk").read())) as mesh:
        print(mesh.connect(sys.argv[1]).call("echo", b"hello", timeout=30).decode())
"""


def test_the_docs_show_the_dockerfile_that_is_tested():
    dockerfile = (ROOT / "examples/time-server/Dockerfile").read_text()
    assert f"```dockerfile\n{dockerfile}```" in (ROOT / "docs/images.md").read_text()


@pytest.mark.containers
@pytest.mark.timeout(func_only=True)
def test_a_server_added_to_the_node_image_answers_another_container(engine, mounted_keys):
    node = engine.start(image=TIME_SERVER, options=mounted_keys)
    node.wait_until_healthy()
    target = node.target()
    tool = f"{target[target.index('--node-id') + 1]}/get_current_time"
    call = ["call", tool, "--args", '{"timezone": "Asia/Tokyo"}', *KEYS, *target]
    result = engine.run(*call, options=mounted_keys, network=f"container:{node.name}").json()
    assert json.loads(result["content"][0]["text"])["datetime"].endswith("+09:00")
    assert node.stop() == 0


@pytest.mark.containers
@pytest.mark.timeout(func_only=True)
def test_an_sdk_script_is_healthy_answers_and_stops(engine, mounted_keys):
    options = [*mounted_keys, *mount(ROOT / "examples/rpc_provider.py", "/app/provider.py")]
    node = engine.start(
        "python", "/app/provider.py", "--psk-file=/run/secrets/psk", options=options
    )
    node.wait_until_healthy()
    assert node.exec("python", "-c", CALL_ECHO, node.first_line()) == (0, "hello\n", "")
    assert node.stop() == 0
