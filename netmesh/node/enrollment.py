"""Where an operator's issuer key and ledger are. A directory remembers what was chosen for it."""

from contextlib import closing
from pathlib import Path

from netmesh.base.errors import UsageError
from netmesh.crypto.identity import Identity
from netmesh.store.identity_file import load_identity
from netmesh.store.ledger import Ledger
from netmesh.store.state_dir import SavedEnrollment, StateDir, ensure_identity


class Enrollment:
    """Each place is the one given, else the one remembered, else the directory's own."""

    def __init__(
        self, state: StateDir, issuer_path: Path | None = None, ledger_path: Path | None = None
    ) -> None:
        self.before = state.standing.read()
        if self.before and self.before.state != "operator":
            raise UsageError(
                f"{state.path} is a device's, so it cannot enroll; use another --state-dir"
            )
        self._state = state
        self._saved = state.enrollment.read()
        saved = self._saved or SavedEnrollment()
        self._chosen = SavedEnrollment(
            str(issuer_path.absolute()) if issuer_path else saved.issuer,
            str(ledger_path.absolute()) if ledger_path else saved.ledger,
        )
        self.issuer_path = Path(self._chosen.issuer or state.issuer_path)
        self.ledger_path = Path(self._chosen.ledger or state.ledger_path)
        self.has_ledger = Ledger.file_in(self.ledger_path).exists()
        if self.before and not self.has_ledger:
            raise UsageError(
                f"{Ledger.file_in(self.ledger_path)} is missing, and a new ledger would forget "
                "every member and removal; restore it, or name its directory with --ledger"
            )

    def issuer(self) -> Identity:
        """A key is made only for a mesh that has no ledger yet."""
        if self.has_ledger or self._chosen.issuer:
            return load_identity(self.issuer_path)
        self._state.make()
        return ensure_identity(self.issuer_path)

    def open_ledger(self, issuer: Identity) -> Ledger:
        """The places are remembered once the ledger has accepted this issuer."""
        self._state.make()
        ledger = Ledger(self.ledger_path, issuer.entity_id)
        try:
            if self._chosen != self._saved:
                self._state.enrollment.write(self._chosen)
        except BaseException:
            ledger.close()
            raise
        return ledger

    def initialise(self) -> Identity:
        with closing(self.open_ledger(issuer := self.issuer())):
            return issuer


def is_operators(state: StateDir) -> bool:
    """Whether an operator has run on the directory, or it has been prepared for one."""
    standing = state.standing.read()
    return standing.state == "operator" if standing else state.enrollment.path.exists()
