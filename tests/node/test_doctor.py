import asyncio
import json

import pytest

from netmesh.node.doctor.network import check_network
from netmesh.node.joining import join
from netmesh.node.operator import Operator
from netmesh.store.state_dir import StateDir
from netmesh.transport.udp import UdpNetwork
from tests.support.cli import Cli
from tests.support.managed import managed


async def examine(site, host):
    findings = await check_network(StateDir(site.root / "device"), host)
    assert all(each.remedy for each in findings if each.status in ("warning", "problem"))
    worst_last = sorted(findings, key=lambda each: each.status != "ok")
    return {each.check: f"{each.status}: {each.finding}" for each in worst_last}


@pytest.mark.parametrize(
    ("kind", "nat"),
    [
        ("public", "ok: none"),
        ("preserving", "ok: keeps ports"),
        ("random", "warning: picks a new port"),
        ("blocked", "warning: UDP is blocked"),
    ],
)
@managed
async def test_the_kind_of_nat_is_told(site, kind, nat):
    await site.relay()
    await site.operator()
    await site.join("device", host := site.host(kind))
    found = await examine(site, host)
    assert found.pop("nat").startswith(nat)
    assert found.pop("path_mtu").startswith(
        "skipped" if kind == "blocked" else "ok: datagrams of 1,472"
    )
    assert {text.partition(":")[0] for text in found.values()} == {"ok"}


@pytest.mark.parametrize(
    ("fault", "check", "expected"),
    [
        ("clock", "clock", "problem: 3,600.0 s behind"),
        ("mtu", "path_mtu", "warning: datagrams of 1,024"),
        ("relay", "relay", "warning: not registered"),
        ("operator", "reachability", "problem: the operator does not answer"),
        ("expiry", "membership", "problem: has expired"),
        ("removal", "membership", "problem: the operator has removed"),
    ],
)
@managed
async def test_each_fault_is_named(site, fault, check, expected):
    relay = await site.relay()
    operator = await site.operator()
    await site.join("device", host := site.host())
    host.clock_error = {"clock": -3600, "expiry": 90_000}.get(fault, 0)
    site.net.faults.mtu = 1152 if fault == "mtu" else 1500
    if fault == "relay":
        relay.host.kill()
    elif fault == "operator":
        await site.crash(operator)
    elif fault == "removal":
        await operator.remove("device")
    assert (await examine(site, host))[check].startswith(expected)


async def test_the_command_checks_the_directory_and_exits_by_what_it_finds(tmp_path):
    cli, state = Cli(tmp_path), StateDir(tmp_path / "device")

    async def doctor():
        code, out, _ = await asyncio.to_thread(cli.run, "doctor", "--state-dir", state.path)
        return code, {row["check"]: row for row in json.loads(out)}

    code, rows = await doctor()
    assert (code, "net-mesh join" in rows["state"]["remedy"]) == (1, True)
    async with Operator(tmp_path / "operator", bind="127.0.0.1:0") as operator:
        await join(state, operator.invite(), UdpNetwork())
        code, rows = await doctor()
    assert code == 0
    assert [check for check, row in rows.items() if row["status"] != "ok"] == ["node"]

    state.identity_path.chmod(0o644)
    code, rows = await doctor()
    assert (code, "chmod" in rows["permissions"]["remedy"]) == (1, True)
