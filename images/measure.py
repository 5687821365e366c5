"""Measure the node image: its size, and how long a container takes to get healthy and to stop.

`make measure-images` runs this. It reports and does not judge; it fails if a container does.
"""

import secrets
import statistics
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import docker

from netmesh import Identity

RUNS = 5
PATIENCE = 60.0
NODE = "netmesh/node:latest"
TEST_SERVER = Path(__file__).parents[1] / "tests/support/mcp_server.py"
WRAP = "wrap test --listen --identity /run/secrets/identity --psk-from file:/run/secrets/psk --"
CASES = {
    "a minimal server": (NODE, f"{WRAP} python /server.py"),
    "a server that ignores its input's end and SIGTERM": (
        NODE,
        f"{WRAP} python /server.py --stubborn",
    ),
    "a server that then floods its output": (
        NODE,
        f"""{WRAP} sh -c 'trap "" TERM; python /server.py; exec yes'""",
    ),
    "mcp-server-time": ("netmesh/time-server:latest", None),
}


def sizes(engine: docker.DockerClient) -> tuple[int, int]:
    """Bytes in the base, and bytes above it."""
    image = engine.images.get(NODE)
    base = engine.images.get(image.labels["org.opencontainers.image.base.name"])
    return base.attrs["Size"], image.attrs["Size"] - base.attrs["Size"]


def start_and_stop(
    engine: docker.DockerClient, image: str, command: str | None, keys: Path
) -> tuple[float, float]:
    """Seconds from the engine's start of a container to a good check, and for `docker stop`."""
    container = engine.containers.create(
        image,
        command,
        network_mode="none",
        read_only=True,
        cap_drop=["ALL"],
        volumes=[
            *(f"{path}:/run/secrets/{path.name}:ro" for path in keys.iterdir()),
            f"{TEST_SERVER}:/server.py:ro",
        ],
    )
    try:
        container.start()
        give_up = time.monotonic() + PATIENCE
        while container.health != "healthy":
            if container.status == "exited" or time.monotonic() > give_up:
                sys.exit(f"{image} did not get healthy: {container.logs().decode()}")
            time.sleep(0.1)
            container.reload()
        state = container.attrs["State"]
        good = next(check for check in state["Health"]["Log"] if check["ExitCode"] == 0)
        healthy = datetime.fromisoformat(good["End"]) - datetime.fromisoformat(state["StartedAt"])
        began = time.monotonic()
        container.stop()
        stopping = time.monotonic() - began
        if code := container.wait()["StatusCode"]:
            sys.exit(f"{image} exited {code} when stopped: {container.logs().decode()}")
        return healthy.total_seconds(), stopping
    finally:
        container.remove(force=True, v=True)


def main(keys: Path) -> None:
    (keys / "psk").write_text(secrets.token_hex(32))
    (keys / "identity").write_text(f'seed_hex = "{Identity.generate().seed.hex()}"')
    for path in keys.iterdir():
        path.chmod(0o644)
    engine = docker.from_env()
    base, added = sizes(engine)
    print(f"{NODE} adds {added / 1e6:.1f} MB to a base of {base / 1e6:.1f} MB.\n")
    print(
        f"| `wrap` of | Healthy: median, worst of {RUNS} | Stopped: median, worst |\n|---|---|---|"
    )
    for name, (image, command) in CASES.items():
        runs = [start_and_stop(engine, image, command, keys) for _ in range(RUNS)]
        cells = (f"{statistics.median(s):.2f} s, {max(s):.2f} s" for s in zip(*runs, strict=True))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(directory))
