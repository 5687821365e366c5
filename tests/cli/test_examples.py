"""The examples in the help, and the reference that is made from the help."""

import shlex
from pathlib import Path

import pytest

from netmesh.cli.commands import COMMANDS
from netmesh.cli.examples import EXAMPLES, command_of, examples_of
from netmesh.cli.reference import reference_page
from netmesh.cli.tree import context_of


@pytest.mark.parametrize("words", COMMANDS)
def test_the_help_of_every_command_has_an_example(words):
    assert examples_of(words), "add one to netmesh/cli/examples.py"
    shown = context_of(words.split()).get_help().splitlines()
    assert all(f"  net-mesh {example}" in shown for example in examples_of(words))


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_example_parses(example):
    words = command_of(example)
    assert words, "there is no such command"
    ctx = context_of(words.split())
    ctx.command.parse_args(ctx, shlex.split(example.removeprefix(words)))


def test_the_reference_is_current():
    page = Path(__file__).parents[2] / "docs" / "reference.md"
    is_current = page.read_text() == reference_page()
    assert is_current, "run `make docs`"
