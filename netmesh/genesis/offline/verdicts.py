"""Which of the core's values say no.

Most results have a verdict field, which the dispatch reads. The rest say it in ways of their own,
and without this table a refusal would be reported as a success.
"""

import dataclasses
import time
from collections.abc import Callable
from typing import Any

from netmesh.genesis.server.tool import Json, Result

DENY_BY_RAISING = ("next_state", "validate_bundle_against_review")

_VERDICT_PROPERTIES = ("accepted", "allowed", "valid", "reason")

_SAYS_NO: dict[str, Callable[[Any], object]] = {
    "assess_attestation_basis": lambda basis: basis.status_failure,
    "assess_cascade_risk": lambda pair: pair[1] == "cascade_detected",
    "assess_seed_isolation": lambda report: report.isolated,
    "cache_trust_path": lambda entry: entry.verdict != "allow",
    "check_completeness": lambda report: not report["complete"],
    "check_metadata_only": bool,
    "evaluate_oversight_policy": lambda evaluation: evaluation.result != "automatic",
    "evaluate_trust_decision": lambda decision: decision.verdict not in ("allow", "warn"),
    "genesis_refusal": lambda pair: pair[0],
    "jwt_to_decision_claims": lambda claims: (
        not claims or not claims.get("gm:authorized") or claims.get("exp", 0) < time.time()
    ),
    "lookup_trust_path": lambda entry: entry is None or entry.verdict != "allow",
    "remediation_record_problem": lambda pair: not pair[0].accepted,
    "resolve_policies": lambda policies: not policies.resolved,
    "scan_for_injection_markers": bool,
    "validate_trust_bundle": lambda report: report["errors"],
}


def strict_report(verification: Any) -> Json:
    """The core only warns of an unknown field that no signature covers. Here it is a failure."""
    report: Json = verification.to_dict()
    unsigned = [each for each in verification.warnings if each["reason"] == "unsigned_field"]
    if unsigned:
        report |= {"verified": False, "failures": [*report["failures"], *unsigned]}
    return report


def judge(function: str, value: Any) -> Any:
    if function in ("verify_audit_pack", "verify_evidence_events"):
        return strict_report(value)
    if function in _SAYS_NO:
        denied = _SAYS_NO[function](value)
    elif function.endswith("_problem"):
        denied = value is not None
    else:
        denied = isinstance(value, tuple) and value[0] is False
    return Result(_readable(value), "denied") if denied else _readable(value)


def _readable(value: Any) -> Any:
    """A result of the core with its verdict as a field, where the core has it as a property."""
    if isinstance(value, tuple):
        return [_readable(each) for each in value]
    if isinstance(value, Result) or not dataclasses.is_dataclass(value):
        return value
    if hasattr(value, "to_dict"):
        return value.to_dict()
    verdict = {name: getattr(value, name) for name in _VERDICT_PROPERTIES if hasattr(value, name)}
    return verdict | vars(value)
