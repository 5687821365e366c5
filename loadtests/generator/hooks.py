"""Wires the generator into locust's life cycle, as a lone process, a master or a worker."""

import logging
import sys
from argparse import SUPPRESS, ArgumentParser

import gevent
from locust.env import Environment
from locust.event import Events
from locust.runners import LocalRunner, MasterRunner, WorkerRunner
from locust.stats import StatsCSVFileWriter

from loadtests.generator import attachment, options, roll_call, verdict
from loadtests.generator.run import Run, Settings
from loadtests.generator.users import MeshUser
from netmesh import NetMeshError, UsageError

log = logging.getLogger("loadtest")


def install(events: Events) -> None:
    events.init_command_line_parser.add_listener(_add_options)
    events.init.add_listener(_take_role)
    stop_the_csv_writer_on_quit(events)


def stop_the_csv_writer_on_quit(events: Events) -> None:
    """Under `--processes`, locust leaves it running over closed files, and it crashes."""

    def notice(greenlet: gevent.Greenlet) -> None:
        if isinstance(getattr(greenlet._run, "__self__", None), StatsCSVFileWriter):
            events.quit.add_listener(lambda **_: greenlet.kill())

    gevent.Greenlet.add_spawn_callback(notice)


def _add_options(parser: ArgumentParser) -> None:
    for module in (attachment, options, verdict):
        module.add_options(parser)
    parser.add_argument(options.CHECK_ONLY, action="store_true", help=SUPPRESS)


def _take_role(environment: Environment, **_: object) -> None:
    runner, kinds = environment.runner, [user.kind for user in _users(environment)]
    if isinstance(runner, LocalRunner):
        _refuse_bad_settings(environment)
    if environment.parsed_options.check_only:
        sys.exit(0)
    if isinstance(runner, WorkerRunner):
        _generate(environment)
        roll_call.answer(runner)
    elif isinstance(runner, MasterRunner):
        # A master opens no key file, so it can run where there is none.
        judge(environment, kinds, roll_call.RollCall(runner).unfinished)
    else:
        _generate(environment)
        judge(environment, kinds, set())


def _users(environment: Environment) -> list[type[MeshUser]]:
    return [user for user in environment.user_classes if issubclass(user, MeshUser)]


def _refuse_bad_settings(environment: Environment) -> None:
    settings = Settings(environment.parsed_options)
    try:
        for user in _users(environment):
            user.check(settings)
    except (NetMeshError, OSError) as error:
        log.error("%s", settings.explain(error))
        sys.exit(UsageError.exit_code)


def _generate(environment: Environment) -> None:
    environment.mesh_run = None

    def start(**_: object) -> None:
        environment.mesh_run = Run(environment)

    def finish(**_: object) -> None:
        if environment.mesh_run:
            environment.mesh_run.finish()

    environment.events.test_start.add_listener(start)
    environment.events.test_stop.add_listener(finish)


def judge(environment: Environment, kinds: list[str], unfinished_workers: set[str]) -> None:
    def decide(**_: object) -> None:
        environment.runner.stop()  # After a signal, the run is still going.
        stats = environment.stats
        problems = [
            *verdict.problems(stats, kinds, environment.parsed_options),
            *(f"worker {name} left without its last results" for name in unfinished_workers),
        ]
        for line in verdict.summary(stats):
            log.info("%s", line)
        for problem in problems:
            log.error("%s", problem)
        if problems:
            environment.process_exit_code = 1

    environment.events.quitting.add_listener(decide)
