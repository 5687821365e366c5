"""A native tool's contract is captured, generated from and called, on separate hosts."""

import io
import json
import re
import secrets
import shlex
import subprocess
import tarfile
from contextlib import closing
from pathlib import Path

import docker

from netmesh_harness import Host, Nat
from tests.journeys.managed import Site, ask
from tests.journeys.roles import PORT, check_isolation
from tests.support.typegen import ROOT, TYPESCRIPT, node_path

FILES = {path.name: path for path in Path(__file__).with_name("native").glob("*.py")}
LANGUAGES = ("python", "ts")


def generate(host, prefix=""):
    """Returns a digest of each file."""
    line = ("net-mesh", "typegen", "generate", "--from-snapshot", "tools.json", "--language")
    for process in [host.start(*line, each, "--out", prefix + each) for each in LANGUAGES]:
        assert process.wait() == 0, process.stderr
    digests = "find python ts -type f ! -name '*.pyc' -exec sha256sum {} + | sort"
    return host.run("sh", "-c", f"cd ./{prefix} && {digests}").stdout.splitlines()


def test_a_contract_is_captured_generated_called_and_reused(harness):
    lab = harness.start(Host("provider", files=FILES), Host("caller", files=FILES, nat=Nat.RANDOM))
    check_isolation(lab)
    there, here = lab
    psk = secrets.token_hex(32)
    for host in lab:
        host.write("mesh.psk", psk, secret=True)

    # The capture starts before the tool is published.
    provider = there.start("python", "provider.py", there.bind(PORT))
    keys = provider.json()
    capture = here.start(
        *("net-mesh", "typegen", "snapshot", "--out", "tools.json", "--timeout", "60s"),
        *("--node-addr", there.address(PORT), "--node-id", str(keys["node_id"])),
        *("--node-pubkey", keys["key"], "--psk-from", "file:mesh.psk", "--bind", here.bind()),
    )
    capture.await_log("temporary")
    provider.write("publish\n")
    served = provider.json()

    assert capture.wait() == 0, capture.stderr
    [tool] = json.loads(here.read("tools.json"))["descriptors"]
    assert [json.loads(tool[key]) for key in ("input_schema", "output_schema")] == served
    assert not there.exists("record")

    generated = generate(here)
    assert len(generated) == 10

    contact = keys["contact"].replace(there.bind(PORT), there.address(PORT))
    assert json.loads(here.run("python", "caller.py", here.bind(), contact).stdout) == {
        "malformed": [0x8000, True],
        "typed": {"message": "typed", "provider": keys["node_id"]},
        "invalid": ["message"],
        "generated": {"message": "generated", "provider": keys["node_id"]},
    }
    assert there.read("record").split() == ["typed", "generated"]

    provider.close_input()
    assert provider.wait() == 0
    assert generate(here, "again/") == generated


def image_with_typescript():
    """The node image, with this checkout's `node`, its libraries and `tsc`."""
    node = (TYPESCRIPT / "bin" / "node").resolve()
    linked = subprocess.run(["ldd", node], capture_output=True, text=True, check=True).stdout
    libraries = [Path(each) for each in re.findall(r"=> (\S+)", linked)]
    dockerfile = b"FROM netmesh/node:latest\nCOPY local /usr/local"
    context = io.BytesIO()
    with tarfile.open(fileobj=context, mode="w", dereference=True) as archive:
        archive.add(node, "local/bin/node")
        package = TYPESCRIPT / "lib" / "node_modules" / "typescript"
        for path in (
            package / "bin" / "tsc",
            *package.glob("lib/*tsc.js"),
            *package.glob("lib/lib.*"),
        ):
            archive.add(path, f"local/{path.relative_to(package)}")
        for library in libraries:
            if library.resolve().is_relative_to(TYPESCRIPT.resolve()):
                archive.add(library, f"local/lib/{library.name}")
        entry = tarfile.TarInfo("Dockerfile")
        entry.size = len(dockerfile)
        archive.addfile(entry, io.BytesIO(dockerfile))
    context.seek(0)
    tag = "netmesh/test-typescript:latest"
    with closing(docker.from_env()) as engine:
        engine.images.build(fileobj=context, custom_context=True, tag=tag, rm=True)
    return tag


def test_the_documented_service_is_called_in_both_languages(harness, request, monkeypatch):
    page = (ROOT / "docs" / "typegen.md").read_text()
    blocks = dict(re.findall(r'```\w+ title="(.*?)"\n(.*?)```', page, re.DOTALL))
    monkeypatch.setenv("PATH", node_path())
    image = image_with_typescript() if request.node.get_closest_marker("containers") else None
    lab = harness.start(Host("operator"), Host("provider"), Host("consumer", image=image))
    _, provider, consumer = lab
    Site(lab).invite(provider, consumer)
    for host in (provider, consumer):
        ask(host, "join", "file:token", "--yes", "--state-dir", "node", "--bind", host.bind())

    provider.write("greeter.py", blocks["greeter.py"])
    provider.start(*shlex.split(blocks["provider"])).event("wrapped")
    for name in ("main.py", "main.ts"):
        consumer.write(name, blocks[name])
    consumer.run("sh", "-ec", blocks["consumer"], timeout=60)
    said = consumer.run("sh", "-ec", blocks["run"], timeout=90).stdout
    assert said.splitlines() == ["Hello, Python!", "Hello, TypeScript!!"]
