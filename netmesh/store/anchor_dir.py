"""What an anchor keeps, under `anchor/` in a state directory.

identity.toml the anchor's own key, unless it has joined or was given another
issuer.toml   the key that signs credentials, unless the anchor was given another
card.json     what `anchor credential mint` needs, written at each start
ledger.db     spent and revoked credentials
node/         the lock and the socket by which commands reach the running anchor
"""

from pathlib import Path

import msgspec

from netmesh.authority.browser import AnchorCard
from netmesh.base import paths
from netmesh.store.record_file import RecordFile


class SavedCard(msgspec.Struct, frozen=True):
    anchor: AnchorCard
    issuer: str | None = None
    """The issuer's key file, if it is not the directory's own."""


class AnchorDir:
    def __init__(self, state_dir: str | Path) -> None:
        self.path = root = paths.expand(state_dir).absolute() / "anchor"
        self.identity_path = root / "identity.toml"
        self.issuer_path = root / "issuer.toml"
        self.ledger_path = root / "ledger.db"
        self.card = RecordFile(root / "card.json", SavedCard)
