"""How a generator attaches to a mesh: the flags, and the node or `mcp serve` that they lead to.

Settings are resolved by the CLI's own planner. The options hold paths and public values only,
because locust sends them to its workers in the clear.
"""

from argparse import ArgumentParser, Namespace
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from netmesh import Contact, Mesh, Peer, UsageError
from netmesh.cli.invocation import Invocation
from netmesh.cli.options import GlobalOptions, TargetOptions
from netmesh.cli.target import plan_client
from netmesh.contracts.announcement import parse_service_name
from netmesh.store.state_dir import StateDir

# `--config` and `--profile` are taken by locust.
_OPTIONS = {
    "joined": ("DIR", "Run as the device whose state directory this is."),
    "provider": ("NAME", "With --joined: the name that the provider announces."),
    "contact": ("CONTACT", "The provider, as NODE_ID@HOST:PORT#PUBLIC_KEY."),
    "node_addr": ("HOST:PORT", "The provider's address."),
    "node_id": ("ID", "The provider's node id."),
    "node_pubkey": ("HEX", "The provider's public Noise key."),
    "psk_file": ("PATH", "The file that holds the mesh's pre-shared key."),
    "identity": ("PATH", "The identity to call as."),
    "mesh_config": ("PATH", "The net-mesh config file."),
    "mesh_profile": ("NAME", "The net-mesh profile, which supplies what the flags leave out."),
}
_JOINED = ("joined", "provider")


def add_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("netmesh: the mesh")
    for key, (metavar, meaning) in _OPTIONS.items():
        group.add_argument(_flag(key), metavar=metavar, help=meaning)


def given(options: Namespace) -> list[str]:
    """The values of those options that were set."""
    return [value for key in _OPTIONS if (value := getattr(options, key)) is not None]


def resolve(options: Namespace) -> "Attachment":
    return ByKey(options) if options.joined is None else Joined(options)


class Joined:
    """As a member of a managed mesh, which finds its provider by name."""

    has_identity = True

    def __init__(self, options: Namespace) -> None:
        if extra := [key for key in _OPTIONS if key not in _JOINED and getattr(options, key)]:
            raise UsageError(f"give --joined or {_flag(extra[0])}, not both")
        if options.provider is None:
            raise UsageError("--joined needs --provider, the name that the provider announces")
        StateDir(options.joined).member()
        self.cli_flags = [f"--joined={options.joined}"]
        self._directory, self._name = options.joined, parse_service_name(options.provider)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Peer]:
        async with Mesh.joined(self._directory) as mesh:
            peer = await mesh.find(self._name)
            await peer.connect()
            yield peer

    async def provider_id(self) -> int:
        async with self.connect() as peer:
            return peer.contact.node_id


class ByKey:
    """With the mesh's pre-shared key and the provider's contact."""

    def __init__(self, options: Namespace) -> None:
        if options.provider is not None:
            raise UsageError("--provider needs --joined")
        config = {"config": options.mesh_config, "profile": options.mesh_profile}
        target = _target(options)
        invocation = Invocation(GlobalOptions(**config), takes_timeout=False)
        if options.psk_file is None and invocation.profile.psk_hex is None:
            raise UsageError(
                "the mesh's pre-shared key is needed: give --psk-file, or a --mesh-profile with one"
            )
        plan = plan_client(invocation, TargetOptions(**target))
        assert plan.target is not None, "a client's plan always has a target"
        self.has_identity = plan.identity is not None
        self._identity = plan.identity
        self._contact = Contact(**plan.target._asdict())
        self.cli_flags = [
            f"{_flag(key)}={value}" for key, value in (config | target).items() if value is not None
        ]
        """What makes a `net-mesh` command attach in the same way."""
        self._psk = plan.psk.read()
        self._bind = None if plan.bind is None else str(plan.bind)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Peer]:
        """A new node, on a socket of its own, connected to the provider."""
        async with Mesh(psk=self._psk, identity=self._identity, bind=self._bind) as mesh:
            yield await mesh.connect(self._contact)

    async def provider_id(self) -> int:
        return self._contact.node_id


Attachment = ByKey | Joined


def _target(options: Namespace) -> dict[str, str | None]:
    peer = {key: getattr(options, key) for key in ("node_addr", "node_id", "node_pubkey")}
    if options.contact is not None:
        if any(peer.values()):
            raise UsageError("give --contact or the --node-* flags, not both")
        contact = Contact.parse(options.contact)
        values = (str(contact.address), str(contact.node_id), contact.noise_key.hex())
        peer = dict(zip(peer, values, strict=True))
    psk_from = None if options.psk_file is None else f"file:{options.psk_file}"
    return peer | {"identity": options.identity, "psk_from": psk_from}


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
