"""Why a commit is refused. The audit log records the kind, and the command exits with its code."""

from netmesh.base.errors import ExitCode, NetMeshError

_CODES = {
    "not_simulated": ExitCode.SIMULATION_BLOCKED,
    "blast_radius_grew": ExitCode.SIMULATION_BLOCKED,
    "bad_signature": ExitCode.BAD_SIGNATURE,
    "not_an_operator": ExitCode.POLICY_REJECTED,
    "too_few_signatures": ExitCode.POLICY_REJECTED,
    "stale": ExitCode.POLICY_REJECTED,
    "replayed": ExitCode.POLICY_REJECTED,
    "other_mesh": ExitCode.POLICY_REJECTED,
    "cooldown": ExitCode.POLICY_REJECTED,
    "unreachable": ExitCode.CONNECTION,
    "frozen": ExitCode.SDK,
    "unknown": ExitCode.SDK,
    "impossible": ExitCode.SDK,
}


class Refusal(NetMeshError):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind, self.exit_code = kind, _CODES[kind]


def not_an_operator(who: str) -> Refusal:
    return Refusal(
        "not_an_operator",
        f"{who} is not an operator of this mesh; its owner can name one with "
        "`net-mesh up --operator ENTITY`",
    )
