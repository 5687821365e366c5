"""What is saved of a lab when its test fails. No home directory is: that is where keys are."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from netmesh_harness.lab import Lab
from netmesh_harness.machine import Machine

_STATUS_TIMEOUT = 10


def save(lab: Lab, directory: Path) -> None:
    def keep(name: str, gather: Callable[[], str]) -> None:
        try:
            text = gather()
        except Exception as error:  # One broken source must not cost the others.
            text = f"could not be gathered: {error}\n"
        if text:
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(lab.secrets.redact(text))

    keep("faults.txt", partial(_faults, lab))
    keep("network.txt", lab.describe_network)
    for host in lab:
        for process in host.processes:
            for log in (process.launch.stdout, process.launch.stderr):
                keep(f"{host.name}/{log.name}", partial(log.read_text, errors="replace"))
        for process in [] if host.paused else host.running():
            keep(f"{host.name}/{process.launch.stdout.stem}.metrics", process.metrics)
        keep(f"{host.name}/status.txt", partial(_status, host))
        if command := lab.topology.hosts[host.name].status:
            keep(f"{host.name}/status-command.txt", partial(_output, host, *command))


def _faults(lab: Lab) -> str:
    return "".join(
        f"{fault.name}: {fault.hits} hits{', healed' if fault.healed else ''}\n"
        for fault in lab.faults.injected
    )


def _status(host: Machine) -> str:
    lines = [f"address {host.ip}, seen as {host.public_ip}, in {host.namespace}"]
    for process in host.processes:
        alive = "paused" if host.paused else "running"
        state = alive if process.status is None else f"exited {process.status}"
        lines.append(f"{process.launch.stdout.stem}: {state}: {process}")
    return "\n".join(lines) + "\n"


def _output(host: Machine, *command: str) -> str:
    done = host.run(*command, timeout=_STATUS_TIMEOUT, check=False)
    return done.stdout + done.stderr
