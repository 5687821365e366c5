"""The soak's checks, each shown to fail, and its schedule. `make soak` runs the soak itself."""

import itertools
import subprocess
import sys
from functools import partial

import pytest
from msgspec.structs import replace

from loadtests.soak import (
    DENIED_ROUTES,
    ROLES,
    STEADY_ROUTES,
    callers,
    checks,
    report,
    schedule,
    tools,
)
from loadtests.soak.history import Eviction, History, Outage
from loadtests.soak.records import Call, Execution, Journal, Outcome
from loadtests.soak.schedule import Blow, Kind
from loadtests.soak.usage import Sample
from netmesh import Access, Mesh, RpcError
from netmesh.base.limits import MIB


def write(history, id, route, at):
    history.calls.append(Call(id, route, at, at, Outcome.ACKNOWLEDGED))
    history.executions.append(Execution(id, route.split()[1], "write", at))


@pytest.fixture
def history():
    """200 sound seconds, with no service from 50 to 90. Only `provider` hears of the eviction."""
    history = History(began=0, ended=200, outages=[Outage(["kill store"], 50, 90)])
    for route, at in itertools.product(STEADY_ROUTES, [*range(50), *range(92, 200)]):
        write(history, f"consumer/{route}{at}", route, at)
    history.calls += [Call(f"consumer/{r}", r, 1, 1, Outcome.DENIED) for r in DENIED_ROUTES]
    history.calls.append(Call("consumer/unsent", "sdk store", 60, 65, Outcome.NOT_RUN))
    history.calls.append(Call("consumer/unheard", "sdk store", 50, 57, Outcome.UNKNOWN))
    history.executions.append(Execution("consumer/unheard", "store", "write", 50))

    history.evictions.append(Eviction("visitor-1", 100, ["provider"], 130))
    write(history, "visitor-1/in time", "visitor provider", 99)
    write(history, "visitor-1/within the bound", "visitor store", 129)
    history.members = dict.fromkeys(("provider", "store", "consumer"), "member")
    history.members["visitor-1"] = "removed"

    for role, at in itertools.product(ROLES, range(0, 200, 10)):
        memory = 30 * MIB if at > 20 else 10 * MIB  # It warms up.
        history.samples.append(Sample(role, "first", at, memory, 20, 5, MIB, at * 9999, 30, at))
    return history


def problems(history):
    return {check.__name__: found for check in checks.CHECKS if (found := list(check(history)))}


def test_a_sound_history_passes(history):
    assert problems(history) == {}
    assert report.verdict(history)[0]
    assert "1 faults, 1 of them different: 1 kill" in report.counts(history)


def run_of(id, provider="store", tool="write", at=60):
    return lambda history: history.executions.append(Execution(id, provider, tool, at))


def call_of(id, outcome, route="sdk store"):
    return lambda history: history.calls.append(Call(id, route, 1, 1, outcome))


def silence(start, end):
    def spoil(history):
        history.calls = [
            c for c in history.calls if not (c.route == "mcp store" and start < c.ended < end)
        ]

    return spoil


def no_denials(history):
    history.calls = [call for call in history.calls if call.route != "denied store"]


@pytest.mark.parametrize(
    ("spoil", "check", "words"),
    [
        (run_of("consumer/unheard"), "at_most_once", "ran 2 times"),
        (run_of("consumer/unheard", "provider"), "at_most_once", "ran 2 times"),
        (run_of("consumer/unsent"), "at_most_once", "told that it had not"),
        (call_of("consumer/x", Outcome.ACKNOWLEDGED), "nothing_lost", "store has no record"),
        (
            call_of("consumer/unheard", Outcome.ACKNOWLEDGED, "sdk provider"),
            "nothing_lost",
            "provider has no record",
        ),
        (call_of("consumer/x", Outcome.WRONG_REPLY), "nothing_lost", "not its own"),
        (lambda h: h.members.pop("store"), "nothing_lost", "store as None"),
        (lambda h: h.members.update({"visitor-1": "member"}), "nothing_lost", "not removed"),
        (run_of("consumer/x", tool="vault"), "nobody_denied_is_served", "opened its vault"),
        (no_denials, "nobody_denied_is_served", "no call was denied on 'denied store'"),
        (run_of("visitor-1/x", "provider", at=102), "evictions_hold", "2.0 s after it confirmed"),
        (run_of("visitor-1/x", at=132), "evictions_hold", "2.0 s after its membership expired"),
        (silence(90, 122), "service_returns", "32.0 s after kill store"),
        (silence(10, 42), "service_returns", "32.0 s with no fault"),
        (silence(170, 999), "service_returns", "30.0 s with no fault"),
        (lambda h: h.mishaps.append("relay ended"), "nothing_crashes", "relay ended"),
        (
            lambda h: h.logs.update(store="Traceback (most recent call last):"),
            "nothing_crashes",
            "store.log",
        ),
    ],
)
def test_each_breach_fails_its_own_check_and_no_other(history, spoil, check, words):
    spoil(history)
    [(failed, [problem])] = problems(history).items()
    assert failed == check
    assert words in problem
    assert not report.verdict(history)[0]


@pytest.mark.parametrize("resource", checks.GROWTH)
def test_a_steady_leak_fails_although_a_kill_hides_it_at_the_end(history, resource):
    def leaking(each):
        if each.role != "store":
            return each
        if each.at > 160:
            return replace(each, life="second")
        return replace(each, **{resource: each.at * checks.GROWTH[resource] // 50})

    history.samples = list(map(leaking, history.samples))
    [problem] = problems(history)["resources_stay_flat"]
    assert f"the {resource} of store grew" in problem


@pytest.mark.parametrize(("tasks", "fails"), [(45, False), (70, True)])
def test_a_short_life_fails_only_by_a_gross_leak(history, tasks, fails):
    history.samples = [each for each in history.samples if each.at in (50, 60, 70)]
    history.samples[-1] = replace(history.samples[-1], tasks=tasks)
    assert ("resources_stay_flat" in problems(history)) == fails


def test_one_spike_is_no_leak_but_a_log_past_its_bound_or_an_unmeasured_role_fails(history):
    history.samples[-1] = replace(history.samples[-1], descriptors=900)
    assert problems(history) == {}
    history.samples[-1] = replace(history.samples[-1], logs=100 * MIB)
    history.samples = [each for each in history.samples if each.role != "relay"]
    unmeasured, overgrown = problems(history)["resources_stay_flat"]
    assert "relay was not measured" in unmeasured
    assert "the logs of load" in overgrown


def test_a_run_that_never_began_is_reported_as_a_failure():
    history = History(mishaps=["no write for 120 s"])
    assert list(report.counts(history))
    assert "          no write for 120 s" in report.verdict(history)[1]


@pytest.mark.parametrize(
    ("vault_access", "outcome", "breaches"),
    [(Access.OWNER, Outcome.DENIED, 0), (Access.PUBLIC, Outcome.ACKNOWLEDGED, 1)],
)
async def test_real_records_show_an_open_vault_and_a_repeated_call(
    tmp_path, monkeypatch, vault_access, outcome, breaches
):
    monkeypatch.setenv("SOAK_RECORDS", str(tmp_path))
    monkeypatch.setenv("SOAK_PROVIDER", "store")
    calls, executions = Journal(tmp_path, Call), Journal(tmp_path, Execution)
    node = partial(Mesh, bind="127.0.0.1:0", psk=bytes(32))
    async with node() as directory, node() as store, node() as mesh:
        for each in (store, mesh):
            each.attach(await each.connect(directory.contact))
        store.serve_tool(tools.write, access=Access.PUBLIC, server="store")
        store.serve_tool(tools.vault, access=vault_access, server="store")
        once = callers.write(mesh, "store")

        async def twice(arguments):
            await once(arguments)
            return await once(arguments)

        async def denying_it(arguments):
            await once(arguments)
            raise RpcError(0x0100, "unreachable", may_have_run=False)

        for send in (once, twice, denying_it):
            await callers.recorded("me", "sdk store", send)
        vault = callers.try_the_vault(mesh, "store")
        assert await callers.recorded("me", "denied store", vault) is outcome

    history = History(calls=calls.read(), executions=executions.read())
    repeated, denied = checks.at_most_once(history)
    assert repeated == f"{history.calls[1].id} ran 2 times"
    assert denied.startswith(f"{history.calls[2].id} ran, and")
    assert list(checks.nothing_lost(history)) == []
    assert sum("opened" in each for each in checks.nobody_denied_is_served(history)) == breaches


def test_a_journal_waits_for_the_end_of_a_line(tmp_path):
    journal, file = Journal(tmp_path, Execution), tmp_path / "executions.jsonl"
    file.write_text('["a/1","store","write",1]\n["a/2","sto')
    assert [each.id for each in journal.read()] == ["a/1"]
    file.write_text(file.read_text() + 're","write",2]\n')
    assert [each.id for each in journal.read()] == ["a/1", "a/2"]


@pytest.mark.parametrize("seed", range(5))
def test_a_schedule_repeats_gives_each_role_each_fault_and_spares_it_for_half_the_run(seed):
    def draw(seed):
        return [list(itertools.islice(half, 30)) for half in schedule.halves(seed, 10)]

    assert draw(seed) == draw(seed) != draw(seed + 1)
    first, second = ({blow for step in half for blow in step.blows} for half in draw(seed))
    faults = (Kind.KILL, Kind.PAUSE, Kind.PARTITION, Kind.READDRESS)
    evictions = {Blow(Kind.EVICT, "visitor"), Blow(Kind.EVICT_UNHEARD, "visitor")}
    assert (
        first | second == set(itertools.starmap(Blow, itertools.product(faults, ROLES))) | evictions
    )
    assert not any(blow.kind is Kind.KILL for blow in first & second)
    assert max(step.hold for half in draw(seed) for step in half) == 10


def test_a_bad_duration_is_refused_before_anything_starts():
    argv = [sys.executable, "-m", "loadtests.soak", "--duration=1m30"]
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == 2
    assert "must be a duration such as" in done.stderr
