"""The authority's compose files, used as docs/genesis-authority.md says."""

import json

import pytest
import yaml

from netmesh.genesis import key_files
from tests.compose.stack import check_hardened
from tests.images.engine import docker, run

pytestmark = [pytest.mark.containers, pytest.mark.timeout(900)]
pytest.importorskip("genesis_mesh")

from tests.genesis.authority.failover import check_a_kill_loses_no_acknowledged_write  # noqa: E402
from tests.support.genesis import Administrator  # noqa: E402


@pytest.fixture
def deploy(stack_of, tmp_path):
    """Starts a file with no route out and no published port, and copies its bootstrap files."""

    def start(file, servers, **variables):
        override = tmp_path / "override.yaml"
        closed = ", ".join(f"{name}: {{ports: !reset []}}" for name in servers)
        internal = {"networks": {"default": {"internal": True}}}
        override.write_text(yaml.dump(internal) + f"services: {{{closed}}}")
        stack = stack_of(file, override, **variables)
        stack.build = True
        stack.start()
        stack.build = False
        assert stack.ask("cp", "init:/run/netmesh", str(tmp_path / "genesis")).code == 0
        return stack

    return start


def reach(stack, service, out):
    """The host routes to the container's address, and checks the certificate for `service`."""
    networks = stack.inspect()[service]["NetworkSettings"]["Networks"]
    [address] = [each["IPAddress"] for name, each in networks.items() if name.endswith("_default")]
    return Administrator(out, f"https://{service}:8443", address)


def check_it_holds_no_outside_key(stack, service, out):
    container = stack.inspect()[service]
    check_hardened(container)
    assert not any(each["Name"].endswith("_bootstrap") for each in container["Mounts"])
    seeds = [key_files.encode(key_files.read_private(each).seed) for each in out.glob("*.key")]
    visible = json.dumps([stack.inspect(), stack.get_logs()])
    assert len(seeds) == 2
    assert not any(seed in visible for seed in seeds)


def test_an_authority_on_sqlite_comes_back_from_its_backup(deploy, tmp_path):
    stack, out = deploy("genesis.yaml", ["authority"]), tmp_path / "genesis"
    check_it_holds_no_outside_key(stack, "authority", out)
    authority = reach(stack, "authority", out)
    certificate = authority.enroll()["cert_id"]
    authority.revoke(certificate)

    def compose(line, backup=b""):
        return stack._run(stack.argv(*line.split()), backup)

    forget = "run --rm -T --no-deps init /bin/rm /run/netmesh/root.key /run/netmesh/operator.key"
    assert compose(forget).returncode == 0
    backup = compose("exec -T authority net-mesh genesis authority backup --out -").stdout
    stack.shell("authority", "rm ~/data/net-mesh/genesis-authority/authority.db*")
    assert compose("stop").returncode == 0
    assert "undo every revocation" in stack.ask("run", "--rm", "-T", "--no-deps", "authority").err

    restore = "run --rm -T --no-deps authority genesis authority restore --from -"
    assert json.loads(compose(restore, backup).stdout)["revoked_certificates"] == 1
    stack.start()
    assert reach(stack, "authority", out).revoked() == {certificate}


def test_killing_one_of_two_replicas_loses_no_acknowledged_write(deploy, tmp_path):
    built = run("make", "postgres-image")
    assert built.code == 0, built.err
    names, out = ["authority-1", "authority-2"], tmp_path / "genesis"
    stack = deploy("genesis-ha.yaml", names, POSTGRES_IMAGE="netmesh/postgres:offline")
    for name in names:
        check_it_holds_no_outside_key(stack, name, out)
    password = stack.shell("authority-2", "cat /run/secrets/database/password").strip()
    assert password not in json.dumps([stack.inspect(), stack.get_logs()])

    doomed = stack.inspect()["authority-1"]["Id"]
    replicas = [reach(stack, name, out) for name in names]
    check_a_kill_loses_no_acknowledged_write(*replicas, lambda: docker("kill", doomed))
    through_the_shared_name = stack.shell(
        "authority-2",
        "SSL_CERT_FILE=~/data/net-mesh/genesis-authority/ca.pem python -c '"
        'from urllib.request import urlopen; print(urlopen("https://authority:8443/crl").status)\'',
    )
    assert through_the_shared_name.strip() == "200"
