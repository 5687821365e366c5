"""The commands that the docs and the error messages tell a user to type."""

import json
import re
import shlex
import subprocess
from itertools import groupby, takewhile
from pathlib import Path

import pytest

from netmesh.cli.commands import COMMANDS, GROUPS
from netmesh.cli.tree import context_of
from tests.cli.nodes import Nodes, await_event
from tests.support.cli import Cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {ROOT / "docs/reference.md"})]
IMAGE = re.compile(r"netmesh/(node|relay|anchor|genesis-authority)")
OTHER_PROGRAMS = ("python", "genesismesh-mcp", "bash", "/")


def scripts(text):
    return re.findall(r"```sh.*?\n(.*?)```", text, re.DOTALL)


def simple_commands(page):
    for script in scripts(page.read_text()):
        for line in (
            re.sub(r"<<'?(\w+)'?.*?\n\1\n", "\n", script, flags=re.DOTALL)
            .replace("\\\n", " ")
            .splitlines()
        ):
            lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            for is_operator, words in groupby(lexer, lambda word: set(word) <= set("();<>|&")):
                if not is_operator:
                    yield list(words)


def arguments_of(command):
    """What `net-mesh` is given, whether it is named or is an image's entry point."""
    for index, word in enumerate(command):
        if word == "net-mesh" or (command[:2] == ["docker", "run"] and IMAGE.fullmatch(word)):
            rest = command[index + 1 :]
            return rest if rest and not rest[0].startswith(OTHER_PROGRAMS) else None
    return None


def leading_command(arguments):
    prefixes = (" ".join(arguments[:count]) for count in range(len(arguments) + 1))
    return list(takewhile(lambda words: words in COMMANDS or words in GROUPS, prefixes))[-1]


LINES = [
    pytest.param(arguments, id=f"{page.name}: {' '.join(arguments)[:60]}")
    for page in PAGES
    for arguments in filter(None, map(arguments_of, simple_commands(page)))
]


@pytest.mark.parametrize("arguments", LINES)
def test_each_line_of_a_script_parses(arguments):
    words = leading_command(arguments)
    assert words in COMMANDS
    ctx = context_of(words.split())
    ctx.command.parse_args(ctx, arguments[len(words.split()) :])


def test_each_command_in_prose_or_in_a_message_exists_with_its_flags():
    mentions = {
        (path.name, mention)
        for path in (*PAGES, *ROOT.glob("netmesh/**/*.py"))
        for mention in re.findall(r"`net-mesh ([a-z][^`\"]*)`", path.read_text())
    }
    assert len(mentions) > 100

    def is_wrong(mention):
        arguments = list(takewhile("--".__ne__, mention.split()))
        words = leading_command(arguments).split()
        rest = " ".join(arguments[len(words) :])
        if " ".join(words) in GROUPS and re.match("[a-z]", rest):
            return True
        known = {name for each in context_of(words).command.params for name in each.opts}
        return not known.issuperset(re.findall(r"--[a-z][a-z-]*[a-z]\b(?!-)", rest))

    assert [each for each in mentions if is_wrong(each[1])] == []


def test_each_make_target_exists():
    dump = ["make", "--print-data-base", "--question", "clean"]
    rules = subprocess.run(dump, cwd=ROOT, capture_output=True, text=True).stdout
    text = "".join(page.read_text() for page in PAGES)
    named = set(re.findall(r"(?:`|^ *)make ([a-z-]+)", "".join(scripts(text)), re.M))
    named |= set(re.findall(r"`make ([a-z-]+)", text))
    assert "test" in named
    assert named - set(re.findall(r"^([a-z-]+):", rules, re.M)) == set()


def test_the_readmes_first_screen_ends_in_a_tool_call(tmp_path):
    """Less its installation, which tests/journeys/test_install.py covers."""
    first, second = scripts((ROOT / "README.md").read_text().partition("\n## ")[0])[:2]
    shell = Cli(tmp_path, "sh")
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    with Nodes(shell) as nodes:
        await_event(
            nodes.start("-ec", f"exec {first[first.index('net-mesh') :]}"), "service_started"
        )
        code, out, err = shell.run("-ec", second[second.index("net-mesh") :])
    assert code == 0, err
    result = json.loads(out[out.rindex("\n{") :])
    assert json.loads(result["content"][0]["text"])["datetime"].endswith("+09:00")
