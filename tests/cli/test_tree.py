"""Contracts that every command keeps."""

import shutil
import subprocess
import sys

import pytest

from netmesh.cli.commands import COMMANDS, GROUPS
from netmesh.cli.tree import context_of, global_parameters
from netmesh.store.identity_file import IdentityFile
from netmesh.store.root_key_file import ORG_KEY, SUBNET_KEY, save_key
from tests.support.cli import PSK
from tests.support.forked import ForkedCli, fork_server
from tests.support.inspection import EFFECT

PEER = ["--node-addr", "127.0.0.1:9", "--node-id", "4", "--node-pubkey", "ab" * 32]
SAMPLES = {
    "--org-key": "org.toml",
    "--root-key": "subnet.toml",
    "--issuer-key": "subnet.toml",
    "--language": "ts",
    "ISSUER": "cd" * 32,
    "CAP_ID": "4/echo",
    "SHELL": "bash",
    "--key": "identity.toml",
    "TARGET": "4",
    "--url": "https://anchor.test",
    "URL": "https://authority.test",
    "--kind": "1",
    "--replica-count": "1",
}
CHOICES = {
    "anchor credential mint": f"--anchor-noise-pubkey {'cd' * 32} --psk-hex {PSK} "
    "--issuer-identity identity.toml --url https://anchor.test",
    "anchor credential revoke": f"--id {'ab' * 16}",
    "anchor serve": "--issuer-identity identity.toml --no-tls",
}
"""For commands that need one of several flags."""
LIVE_ONLY = {"transfer keep", *(f"aggregator {v}" for v in ("query", "spawn", "scale", "remove"))}
GLOBAL_FLAGS = {name for parameter in global_parameters() for name in parameter.opts}


@pytest.fixture(scope="module")
def server():
    modules = {f"netmesh.cli.commands.{each.partition(':')[0]}" for each in COMMANDS.values()}
    with fork_server("tests.support.inspection", *modules) as started:
        yield started


@pytest.fixture
def forked(tmp_path, server):
    return ForkedCli(tmp_path, server)


def parameters(words):
    return context_of(words.split()).command.params


def flags(words):
    return {name for each in parameters(words) for name in each.opts if name.startswith("-")}


def having(flag):
    return [words for words in COMMANDS if flag in flags(words)]


def complete_line(words, *extra):
    """The command with a value for everything that it requires."""
    line = [*words.split(), *CHOICES.get(words, "").split(), *extra]
    if "--local" in flags(words) and words not in LIVE_ONLY:
        line += ["--local"]
    elif "--node-addr" in flags(words):
        line += [*PEER, "--psk-hex", PSK]
    for parameter in filter(lambda each: each.required, parameters(words)):
        if parameter.param_type_name == "option":
            line += [parameter.opts[0], SAMPLES.get(parameter.opts[0], "sample")]
        else:
            line += ["--"] * (parameter.nargs == -1) + [SAMPLES.get(parameter.metavar, "sample")]
    return line


def test_every_group_has_a_summary_and_a_command():
    prefixes = {" ".join(w.split()[:n]) for w in COMMANDS for n in range(len(w.split()))}
    assert prefixes == set(GROUPS)


@pytest.mark.parametrize("words", [*GROUPS, *COMMANDS])
def test_help_is_complete(forked, words):
    code, out, err = forked.run(*words.split(), "-h")
    assert (code, err) == (0, "")
    assert out.startswith(f"Usage: net-mesh {words}")
    assert context_of(words.split()).command.help
    assert flags(words) >= GLOBAL_FLAGS
    assert all(flag in out for flag in flags(words))
    assert all(parameter.help for parameter in parameters(words))
    names = [name for parameter in parameters(words) for name in (parameter.name, *parameter.opts)]
    assert all(names.count(flag) == 1 for flag in flags(words))


@pytest.mark.parametrize("words", COMMANDS)
def test_an_explicit_config_is_checked_first(forked, words):
    assert forked.run(*complete_line(words, "--config", "absent.toml"))[:2] == (3, "")
    assert forked.run(*complete_line(words), env={"NET_MESH_PROFILE": "absent"})[:2] == (2, "")
    assert list(forked.home.iterdir()) == []


@pytest.mark.parametrize("words", COMMANDS)
def test_a_timeout_is_honoured_or_refused_before_any_effect(forked, words):
    code, out, err = forked.run(*complete_line(words, "--timeout", "0"))
    assert (code, out) == (7 if "--node-addr" in flags(words) else 2, "")
    assert "--timeout" in err
    assert list(forked.home.iterdir()) == []


@pytest.mark.parametrize("words", having("--inspect-target"))
def test_inspection_has_one_shape_and_no_effect(forked, words):
    IdentityFile.generate().save(forked.home / "identity.toml")
    for name, kind in (("org", ORG_KEY), ("subnet", SUBNET_KEY)):
        save_key(forked.home / f"{name}.toml", kind, IdentityFile.generate())
    before = sorted(forked.home.iterdir())
    code, out, err = result = forked.run(*complete_line(words, "--inspect-target", "-vvv"))
    assert PSK not in out + err
    report = result.json()
    assert (code, list(report)[-7:]) == (
        0,
        [
            "mode",
            "target",
            "bind",
            "identity",
            "provenance",
            "ignored_profile_remote_defaults",
            "authorization",
        ],
    )
    assert forked.run(*complete_line(words, "--inspect-target", "--timeout", "1")).code == 2
    assert sorted(forked.home.iterdir()) == before


@pytest.mark.parametrize(
    "line",
    [
        "org keygen --accept-windows-dacl",
        "org grant-capability --accept-windows-dacl",
        "transfer ls --node=4",
        "transfer recv-blob --node=4",
        "typegen snapshot --node=4",
        "peer ls --local --bind=127.0.0.1:0",
        "snapshot get --state-dir elsewhere --inspect-target --delegation=chain.json",
        "audit recent --node=4",
        "aggregator query 4 --kind 1 --node=4",
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(forked, line):
    code, out, err = forked.run(*line.split())
    assert (code, out) == (2, "")
    assert line.split()[-1].partition("=")[0] in err
    assert "remove" in err


def test_the_watch_on_inspection_notices_an_effect(forked):
    line = ["identity", "generate", "--note=--inspect-target", "--out", "key.toml"]
    assert forked.run(*line).code == EFFECT


def test_a_psk_never_has_to_be_typed():
    assert "wrap" in having("--psk-hex")
    assert set(having("--psk-hex")) <= {*having("--psk-from"), *having("--psk-file")}
    assert "up" in having("--psk-from")


@pytest.mark.parametrize("line", ["man", "identity generate", "mcp pin list", "version"])
def test_offline_commands_load_nothing_heavy(cli, line):
    """`man` imports every command module."""
    cli.program = sys.executable
    code, _, err = cli.run("-X", "importtime", "-m", "netmesh", *line.split())
    imported = {row.rpartition("|")[2].strip() for row in err.splitlines()}
    assert code == 0
    assert "typer" in imported
    assert not imported & {"asyncio", "pydantic", "rich", "yaml", "msgspec", "noise", "uvloop"}


def test_the_manual_covers_every_command_and_flag(cli):
    page = cli.run("man").out
    plain = page.replace("\\-", "-")
    for words in COMMANDS:
        section = plain.partition(f".SS \\&net-mesh {words} ")[2].partition("\n.S")[0]
        assert section
        assert all(flag in section for flag in flags(words) - GLOBAL_FLAGS)
    if shutil.which("groff"):
        typeset = ["groff", "-man", "-Tutf8", "-ww", "-z"]
        assert subprocess.run(typeset, input=page, text=True, capture_output=True).stderr == ""


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("mcp pin a", ["approve"]),
        ("identity generate --no", ["--note", "--no-color"]),
        ("-q version --output y", ["yaml"]),
    ],
)
def test_bash_completes(cli, typed, offered):
    script = f"""
        eval "$(net-mesh completion bash)"
        COMP_WORDS=(net-mesh {typed}); COMP_CWORD={len(typed.split())}
        _net_mesh_completion net-mesh; echo "${{COMPREPLY[@]}}"
    """
    cli.program = "bash"
    assert cli.run("-c", script).out.split() == offered


@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell"])
def test_other_shells_get_a_script_and_answers(cli, shell):
    assert f"complete_{shell}" in cli.run("completion", shell).out
    request = {
        "_NET_MESH_COMPLETE": f"complete_{shell}",
        "_TYPER_COMPLETE_ARGS": "net-mesh mcp pin ",
        "_TYPER_COMPLETE_FISH_ACTION": "get-args",
    }
    assert "approve" in cli.run(env=request).out
