"""The original and ours, each in a home directory of its own."""

from pathlib import Path
from typing import NamedTuple

from netmesh.crypto.identity import Identity
from tests.support.cli import PSK, Cli

ROOT = Path(__file__).parents[2]
ORIGINAL = ROOT / ".venv-original" / "bin" / "net-mesh"

PROVIDER, CONSUMER = Identity(b"\x11" * 32), Identity(b"\x22" * 32)
KEY = "ab" * 32
PEER = f"--node-addr 127.0.0.1:7 --node-id 4 --node-pubkey {KEY} --psk-hex {PSK}"


def routes_out():
    ipv4 = [row.split()[0] for row in Path("/proc/net/route").read_text().splitlines()[1:]]
    table = Path("/proc/net/ipv6_route")
    ipv6 = [row.split()[-1] for row in table.read_text().splitlines()] if table.exists() else []
    return {*ipv4, *ipv6} - {"lo"}


def isolated_original(home):
    """The only way to the original, which must never see a network."""
    if routes_out() or not ORIGINAL.exists():
        raise RuntimeError(
            "run `make conformance`: it installs the original and isolates the network"
        )
    return Cli(home, ORIGINAL)


def identity_text(identity):
    return (
        f'operator_id_hex = "0x{identity.origin_hash:016x}"\n'
        f'seed_hex = "{identity.seed.hex()}"\n'
        f'public_key_hex = "{identity.entity_id.hex()}"\n'
        'created_at = "2027-01-02T16:48:32Z"\n'
    )


class Sides(NamedTuple):
    """Every method returns a pair: the original's outcome, then ours."""

    original: Cli
    ours: Cli

    def write(self, name, content, mode=0o600):
        return [side.write(name, content, mode) for side in self]

    def with_identities(self):
        self.write("provider.toml", identity_text(PROVIDER))
        self.write("consumer.toml", identity_text(CONSUMER))
        return self

    def run(self, line, *more, **options):
        """Each side's home directory is shown as `~`, so that outputs compare."""
        results = [side.run(*line.split(), *more, **options) for side in self]
        return [
            result._replace(out=result.out.replace(str(side.home), "~"))
            for side, result in zip(self, results, strict=True)
        ]

    def codes(self, line, *more, **options):
        return [result.code for result in self.run(line, *more, **options)]

    def json(self, line, *more, **options):
        return [result.json() for result in self.run(line, *more, **options)]


def ordered(value, *, wording=()):
    """JSON in a form whose equality includes the order of keys, less the text of `wording` keys."""
    if isinstance(value, dict):
        return [
            (key, type(item) if key in wording else ordered(item, wording=wording))
            for key, item in value.items()
        ]
    if isinstance(value, list):
        return [ordered(item, wording=wording) for item in value]
    return value
