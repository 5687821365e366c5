"""A command line that the original parses has a command here, of the same shape."""

import pytest

from netmesh.cli.commands import COMMANDS
from tests.conformance.tree import our_shape

pytestmark = pytest.mark.conformance


def test_every_command_of_the_original_exists(tree):
    assert len(tree) == 135
    assert tree.keys() - COMMANDS.keys() == set()


def test_every_flag_exists_and_takes_a_value_only_if_it_did(tree):
    lacking = {
        words: shape.flags.items() - our_shape(words).flags.items() for words, shape in tree.items()
    }
    assert {words: flags for words, flags in lacking.items() if flags} == {}


def test_no_command_requires_more_flags_or_takes_fewer_arguments(tree):
    stricter = [
        words
        for words, shape in tree.items()
        if (ours := our_shape(words)).required - shape.required or ours.arguments < shape.arguments
    ]
    assert stricter == []
