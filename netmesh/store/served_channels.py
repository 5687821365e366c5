"""The channels that a node serves, as its state directory keeps them."""

import msgspec

from netmesh.base.errors import UsageError
from netmesh.contracts.channels import Visibility
from netmesh.store.record_file import RecordFile
from netmesh.store.state_dir import StateDir


class Served(msgspec.Struct, frozen=True):
    channel: str
    roots: tuple[bytes, ...]
    visibility: Visibility = Visibility.GLOBAL
    authority: bytes | None = None
    """Whose subnets its visibility speaks of."""
    exports: tuple[int, ...] = ()
    """The scopes that an exported channel reaches."""
    anchors: tuple[bytes, ...] = ()
    """Those whose browsers may publish and subscribe, as their credentials say."""

    def __post_init__(self) -> None:
        if self.visibility is not Visibility.GLOBAL and self.authority is None:
            raise UsageError(
                f"a channel that is {self.visibility} needs the authority of its subnets "
                "(--subnet-authority)"
            )


class ServedChannels(msgspec.Struct):
    served: list[Served]


def served_file(state: StateDir) -> RecordFile[ServedChannels]:
    return RecordFile(state.path / "served-channels.json", ServedChannels)
