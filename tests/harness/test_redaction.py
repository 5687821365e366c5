"""A secret is hidden in each form that a program is likely to print."""

import pytest

from netmesh_harness.redaction import Secrets

KEY = bytes(range(0xA0, 0xC0))
FILES = [
    "{}\n",
    "MODE=ordinary\nexport KEY={} # rotated\n",
    '[profile]\nmode = "ordinary"\nkey = "{}"\n',
    "mode = 'ordinary'\nkeys = ['{}']\n",
    '{{"mode": "ordinary", "a_long_ordinary_name": {{"key": "{}"}}}}',
]


@pytest.mark.parametrize(
    "secret", [KEY, KEY.hex().upper(), *(file.format(KEY.hex()) for file in FILES)]
)
def test_a_key_is_hidden_in_every_form_and_its_neighbours_are_not(secret):
    secrets = Secrets()
    secrets.add(secret)
    shortened = f"{KEY.hex()[:12]}...{KEY.hex()[-12:]}"
    log = f"ordinary a_long_ordinary_name {KEY.hex()} {KEY.hex().upper()} {KEY} {shortened}"
    assert secrets.redact(log) == (
        "ordinary a_long_ordinary_name [secret] [secret] b'[secret]' [secret]...[secret]"
    )
