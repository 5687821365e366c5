"""The pytest plugin: a test that takes `harness` runs once on each back end."""

import dataclasses
import re
import tempfile
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from netmesh_harness import evidence
from netmesh_harness.errors import HarnessError
from netmesh_harness.lab import Harness
from netmesh_harness.settings import Settings

_HARNESS = pytest.StashKey[Harness]()


def pytest_addoption(parser: pytest.Parser) -> None:
    defaults = Settings()
    parser.addini("harness_image", "image of hosts that name none", default=defaults.image)
    parser.addini("harness_network_image", "image of the routers", default=defaults.network_image)
    parser.addini("harness_evidence", "where failed tests leave logs", default="harness-evidence")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "containers: needs Docker and the images")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "harness" in metafunc.fixturenames and "harness_backend" in metafunc.fixturenames:
        backends = [pytest.param("containers", marks=pytest.mark.containers)]
        if not metafunc.definition.get_closest_marker("containers"):
            backends.insert(0, pytest.param("processes"))
        metafunc.parametrize("harness_backend", backends)


@pytest.fixture
def harness(request: pytest.FixtureRequest, harness_backend: str) -> Iterator[Harness]:
    """Starts netmesh labs. Choose a back end with `-m containers` or `-m 'not containers'`."""
    ini = request.config.getini
    settings = Settings(ini("harness_image"), ini("harness_network_image"))
    made = Harness("containers" if harness_backend == "containers" else "processes", settings)
    request.node.stash[_HARNESS] = made
    yield made
    made.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, object, object]:
    result = yield
    if _HARNESS in item.stash:
        for lab in item.stash[_HARNESS].labs:
            lab.faults.prove()
    return result


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and _HARNESS in item.stash:
        if call.excinfo and isinstance(call.excinfo.value, HarnessError):
            # The message says it all; the frames of the harness would bury it.
            report.longrepr = f"netmesh harness: {call.excinfo.value}"
        for lab in item.stash[_HARNESS].labs:
            try:
                directory = _evidence_directory(item)
                evidence.save(lab, directory)
                note = f"logs, status and metrics are in {directory}"
            except OSError as error:
                note = f"cannot save the logs: {error}; set harness_evidence to a writable path"
            report.sections.append(("netmesh harness", note))
    if _HARNESS in item.stash:
        for part in vars(report).keys() & {"longrepr", "sections", "user_properties", "wasxfail"}:
            setattr(report, part, _redacted(getattr(report, part), item.stash[_HARNESS]))
    return report


def _redacted(part: Any, made: Harness) -> Any:
    """Keeps the shape of a traceback, which each reporter lays out in its own way."""
    if isinstance(part, str):
        return made.redact(part)
    if type(part) in (list, tuple):
        return type(part)(_redacted(each, made) for each in part)
    if dataclasses.is_dataclass(part) and type(part).__module__.startswith("_pytest."):
        vars(part).update({name: _redacted(each, made) for name, each in vars(part).items()})
    return part


def _evidence_directory(item: pytest.Item) -> Path:
    root = item.config.rootpath / item.config.getini("harness_evidence")
    root.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"\W+", "-", item.name).strip("-")[:100]
    return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=root))
