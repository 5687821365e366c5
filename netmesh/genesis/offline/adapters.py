"""What the core offers only as a class or a command. A model reads the docstrings."""

from typing import Annotated, Any

from genesis_mesh.crypto import sign_model, verify_model_signature, verify_signature
from genesis_mesh.crypto.signing import SigningKeyLike
from genesis_mesh.models.agreement import AgreementRecord
from genesis_mesh.models.attestation import AttestationPolicy
from genesis_mesh.models.boundary_policy import BoundaryPolicy
from genesis_mesh.models.context import ContextRecord
from genesis_mesh.models.data_usage import DataAccessRecord, DataLicensePolicy
from genesis_mesh.models.freshness import FreshnessProof
from genesis_mesh.models.genesis import GenesisBlock
from genesis_mesh.models.key_succession import KeySuccessionRecord
from genesis_mesh.models.mediation import MediatedExecutionReceipt
from genesis_mesh.models.privacy import CommunicationPrivacyProfile
from genesis_mesh.models.risk_signal import PeerRiskSignal
from genesis_mesh.trust.agreement import verify_agreement
from genesis_mesh.trust.context import BoundaryEngine, GateRegistry, validate_boundary_policy
from genesis_mesh.trust.key_succession import genesis_refusal, sign_succession, signature_by
from pydantic import Field

from netmesh.genesis.offline import records
from netmesh.genesis.offline.argument_types import RootKey
from netmesh.genesis.offline.models import signed_models
from netmesh.genesis.server.errors import invalid_argument
from netmesh.genesis.server.records import to_wire
from netmesh.genesis.server.tool import Json


def create_attestation_policy(policy: AttestationPolicy, signing_key: SigningKeyLike) -> Any:
    """Sign a policy that says which models, prompts and tool sets an agent may run."""
    return _signed(policy, signing_key, policy.operator_sovereign_id)


def create_data_policy(policy: DataLicensePolicy, signing_key: SigningKeyLike) -> Any:
    """Sign a data licence as its licensor."""
    return _signed(policy, signing_key, policy.licensor_sovereign_id)


def create_data_record(record: DataAccessRecord, signing_key: SigningKeyLike) -> Any:
    """Sign an agent's record of the data that it accessed."""
    return _signed(record, signing_key, record.agent_sovereign_id)


def create_privacy_profile(
    profile: CommunicationPrivacyProfile, signing_key: SigningKeyLike
) -> Any:
    """Sign the rules by which a sovereign hides the metadata of its messages."""
    return _signed(profile, signing_key, profile.sovereign_id)


def prove_succession(record: KeySuccessionRecord, signing_key: SigningKeyLike) -> Any:
    """Sign a key succession with the new key that it names, to prove that the key is held."""
    signed = sign_succession(record, signing_key, record.new_key_id)
    added = record.model_copy(update={"signatures": signed.signatures[-1:]})
    if not signature_by(added, record.new_public_key):
        raise ValueError("the signer is not the new key that the succession names")
    return signed


def create_context(context: ContextRecord) -> Any:
    """Complete the unsigned record of a request with an id and a time, for evaluation."""
    return context


def evaluate_context(
    context: ContextRecord,
    agreement: AgreementRecord,
    offerer_public_keys: list[str],
    responder_public_keys: list[str],
    operator_sovereign_id: str,
    signing_key: SigningKeyLike,
    issued_by: str,
    policies: list[BoundaryPolicy] | None = None,
    policy_public_keys: list[str] | None = None,
    freshness_proof: FreshnessProof | None = None,
    freshness_proof_issuer_keys: list[str] | None = None,
    require_freshness_proof: bool = False,
    decision_valid_seconds: Annotated[int, Field(ge=1, le=300)] = 300,
) -> Json:
    """Decide a request under an agreement and policies, and sign the decision and its trace.

    Read `authorized`. Nothing is signed unless the agreement verifies and is the request's.
    """
    # The engine checks neither.
    checked = verify_agreement(agreement, offerer_public_keys, responder_public_keys)
    if not checked.accepted:
        return {"authorized": False, "reason": checked.reason}
    if context.agreement_id != agreement.agreement_id:
        return {"authorized": False, "reason": "context_names_another_agreement"}
    engine = BoundaryEngine(
        operator_sovereign_id,
        decision_valid_seconds=decision_valid_seconds,
        require_freshness_proof=require_freshness_proof,
    )
    decision, proof = engine.evaluate_with_policies(
        context,
        agreement,
        signing_key,
        issued_by=issued_by,
        policies=policies or [],
        registry=GateRegistry.default(),
        policy_public_keys=policy_public_keys or [],
        freshness_proof=freshness_proof,
        freshness_proof_issuer_keys=freshness_proof_issuer_keys,
    )
    return {
        "authorized": decision.authorized,
        "reason": decision.denial_reason,
        "decision": decision,
        "justification_proof": proof,
    }


def explain_policy(policy: BoundaryPolicy) -> Json:
    """Show what a boundary policy selects, its gates in order, and its faults. Verifies nothing."""
    return {
        "policy_id": policy.policy_id,
        "version": policy.version,
        "digest": policy.digest(),
        "selector": policy.selector,
        "gates": sorted(policy.gates, key=lambda gate: gate.order),
        "validation": validate_boundary_policy(policy, GateRegistry.default()),
    }


def gate_types() -> Any:
    """List the kinds of gate that a boundary policy may use, with the settings of each."""
    return GateRegistry.default().describe()


def verify_artifact(
    model: Annotated[str, Field(description="The record's type, such as JoinCertificate.")],
    record: Json,
    public_keys: list[str],
) -> Json:
    """Find which keys signed a record of any type. Expiry and revocation are not checked."""
    if model not in signed_models():
        raise invalid_argument("model", f"must be one of {', '.join(signed_models())}")
    return _signers(records.parse_exact(signed_models()[model], record, "record"), public_keys)


def verify_detached_signature(data: bytes, signature_b64: str, public_key: str) -> Json:
    """Verify an Ed25519 signature over bytes."""
    return {"valid": verify_signature(data, signature_b64, public_key)}


def verify_guard_receipt(receipt: MediatedExecutionReceipt, guard_public_keys: list[str]) -> Json:
    """Verify a guard's signature on the receipt of a command that it ran."""
    return _signers(receipt, guard_public_keys)


def inspect_genesis(genesis: GenesisBlock) -> Json:
    """Show a genesis block's network, keys and validity. Verifies nothing."""
    return {
        **genesis.model_dump(mode="json", exclude={"signatures"}),
        "signature_key_ids": [signature.key_id for signature in genesis.signatures],
        "signatures_checked": False,
    }


def verify_genesis(genesis: GenesisBlock, root_public_key: RootKey) -> Json:
    """Verify a genesis block against a root key that was obtained independently of it."""
    reason, _ = genesis_refusal(to_wire(genesis), root_public_key)
    return {"valid": reason is None, "reason": reason, "network_name": genesis.network_name}


def inspect_risk(signal: PeerRiskSignal) -> Json:
    """Show a peer's risk signal as last updated, before any decay. Verifies nothing."""
    return {
        **signal.model_dump(mode="json", exclude={"signature"}),
        "digest": signal.digest(),
        "signatures_checked": False,
    }


def _signed(record: Any, key: Any, key_id: str) -> Any:
    return record.model_copy(update={"signature": sign_model(record, key, key_id)})


def _signers(record: Any, public_keys: list[str]) -> Json:
    signatures = records.signatures_of(record)
    keys = [
        key
        for key in public_keys
        if any(verify_model_signature(record, signature, key) for signature in signatures)
    ]
    return {"valid": bool(keys), "signed_by": keys}
