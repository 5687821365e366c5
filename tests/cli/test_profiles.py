import pytest
from hypothesis import given
from hypothesis import strategies as st

from netmesh.base import files
from netmesh.base.errors import NetMeshError
from netmesh.cli.profiles import Profile, load_profile
from tests.support.cli import PSK

CONFIG = f"""\
[default]
identity = "~/identity.toml"
endpoint = "in-process"
default_timeout_ms = 30000

[profiles.prod]
node_addr = "10.0.0.4:7700"
node_id = "0x1f"
node_pubkey = "{"ab" * 32}"
psk_hex = "{PSK}"
"""


def load(directory, text, name=None):
    files.write(directory / "config.toml", text.encode())
    return load_profile(str(directory / "config.toml"), name, insecure_permissions=False)


def test_a_named_profile_inherits_nothing(tmp_path):
    profile = load(tmp_path, CONFIG, "prod")
    assert (profile.identity, profile.node_id, profile.psk_hex.hex()) == (None, 31, PSK)
    assert "psk" not in repr(profile)


def test_spellings_give_the_same_profile(tmp_path):
    text = CONFIG.replace(PSK, f" 0X{PSK.upper()} ").replace('"0x1f"', "31").replace("\n", " \r\n")
    assert load(tmp_path, "\ufeff" + text, "prod") == load(tmp_path, CONFIG, "prod")
    assert load(tmp_path, "") == Profile()


@pytest.mark.parametrize(
    ("old", "new", "code", "message"),
    [
        ("node_addr", "node_adr", 3, "line 7: unknown key 'node_adr'; did you mean node_addr?"),
        ("identity =", "Identity =", 3, "line 2: unknown key 'Identity'; did you mean identity?"),
        ("[profiles.", "[profile.", 3, "line 6: unknown key 'profile'; did you mean profiles?"),
        ("[default]\n", "", 3, "line 1: identity belongs under [default]"),
        ("[default]", "version = 2\n[default]", 3, "line 1: this file has format version 2"),
        (f'{PSK}"\n', PSK, 3, "line 10: not valid TOML"),
        (PSK, PSK[:-2], 2, "line 10: psk_hex must be 64 hex digits, not 62"),
        (f'"{PSK}"', "5", 2, "line 10: psk_hex must be in quotes"),
        (":7700", "", 2, "line 7: node_addr must be HOST:PORT"),
        ("10.0.0.4:7700", PSK, 2, "line 7: node_addr must be HOST:PORT"),
        ("psk_hex =", f'{PSK} = ""\n#', 3, "line 10: unknown key"),
        ("prod", "stage", 2, "unknown profile 'prod'"),
    ],
    ids=range(12),
)
def test_mistakes_are_located_without_the_psk(cli, old, new, code, message):
    path = cli.write("config.toml", CONFIG.replace(old, new))
    result = cli.run("version", "--config", path, "--profile", "prod")
    assert result[:2] == (code, "")
    assert message in result.err
    assert str(path) in result.err
    assert PSK[:16] not in result.err


def test_a_loose_config_needs_the_flag_or_the_variable(cli):
    cli.write("config.toml", CONFIG, 0o644)
    chosen = {"NET_MESH_CONFIG": "~/config.toml"}
    code, _, err = cli.run("version", env=chosen)
    assert (code, "chmod 600" in err) == (3, True)
    assert cli.run("version", "--insecure-config-permissions", env=chosen).code == 0
    for value, expected in {"true": 0, " TRUE": 0, "false": 3, "perhaps": 2}.items():
        env = chosen | {"NET_MESH_INSECURE_CONFIG_PERMISSIONS": value}
        assert cli.run("version", env=env).code == expected


def test_the_default_config_is_read_only_where_it_is_needed(cli):
    cli.write(cli.config_dir / "config.toml", "not toml")
    assert cli.run("mcp", "pin", "list").code == 0
    assert cli.run("mcp", "pin", "list", "--inspect-target").code == 3


@given(st.integers(0, len(CONFIG)), st.integers(0, 20), st.text('[]."=\na1{}', max_size=3))
def test_any_edit_is_a_profile_or_an_error_without_the_psk(tmp_path_factory, at, length, inserted):
    text = CONFIG[:at] + inserted + CONFIG[at + length :]
    try:
        shown = repr(load(tmp_path_factory.getbasetemp(), text, "prod"))
    except NetMeshError as error:
        shown = str(error)
    assert PSK[8:-8] not in shown
