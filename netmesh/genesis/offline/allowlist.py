"""The core's functions that are tools. A model can call nothing else of the core.

Each line is a module, a function and a summary. The tool is `gm_offline_<module>_<function>`, with
the last part of the module's name. A `*` marks a function of `adapters`.
"""

VERIFYING = """
crypto *verify_artifact Find which keys signed a record of any type, such as a certificate or CRL.
crypto *verify_detached_signature Verify an Ed25519 signature over bytes.
crypto.node_auth decode_ed25519_public_key Check that text is a base64 Ed25519 public key.
crypto.node_auth executor_key_id Derive an edge node's executor key id from its public key.
interop.jose jwt_to_decision_claims Verify a decision's JWT and return its claims.
interop.spiffe agreement_to_svid Convert an agreement to a SPIFFE identity document.
interop.spiffe svid_to_agreement_fields Read, unverified, the agreement in a SPIFFE document.
interop.w3c_vc agreement_to_vc Convert an agreement to a W3C verifiable credential.
interop.w3c_vc trust_evidence_to_vc Convert trust evidence to a W3C verifiable credential.
interop.w3c_vc vc_to_trust_evidence_fields Read, unverified, the trust evidence in a credential.
trust.agreement verify_agreement Verify both parties' signatures on an agreement.
trust.atlas lookup_trust_path Find a fresh path in an Atlas cache, without checking signatures.
trust.attestation verify_membership_attestation Verify an attestation under a recognition policy.
trust.connectome build_connectome_view Summarise who recognizes whom in a recognition graph.
trust.connectome explain_trust_path Explain whether one sovereign recognizes another in a graph.
trust.consensus assess_cascade_risk Assess whether validators voted independently.
trust.consensus verify_consensus_proof Verify a consensus proof's votes and threshold.
trust.consensus verify_ephemeral_identity Verify a short-lived identity for a capability.
trust.context *create_context Complete the unsigned record of a request, for a policy decision.
trust.context *explain_policy Show a boundary policy's selector, gates and faults.
trust.context *gate_types List the kinds of gate that a boundary policy may use.
trust.context assess_attestation_basis Check an attestation as the basis of a policy decision.
trust.context resolve_policies Select the boundary policies that apply to a request.
trust.context validate_boundary_policy Check a boundary policy's structure and gate settings.
trust.context verify_boundary_decision Verify a policy decision; allowed only if also authorized.
trust.context verify_boundary_policy Verify a boundary policy's signature.
trust.context_integrity scan_for_injection_markers Scan text for five prompt injection markers.
trust.context_integrity verify_context_integrity Check an agent's context against its commitment.
trust.data_usage verify_data_access_intent Check an intent to access data against a licence.
trust.data_usage verify_data_access_record Check a data access against its intent and licence.
trust.decision evaluate_trust_decision Decide from a graph whether one sovereign trusts another.
trust.delegation verify_delegation_chain Verify a chain of delegations from its root agreement.
trust.evidence graph_digest_from_export Compute the digest of a recognition graph.
trust.evidence verify_trust_evidence Verify signed trust evidence.
trust.evidence_store check_metadata_only Find secret material in execution evidence.
trust.evidence_store parse_export_lines Parse the lines of an evidence export into events.
trust.evidence_store validate_execution Check execution evidence against its decision and chains.
trust.evidence_store verify_evidence_events Verify exported evidence: signatures and hash chains.
trust.evidence_store verify_retention_checkpoint Verify the record of pruned evidence.
trust.evidence_store verify_store_anchors Verify a run of an evidence store's anchors.
trust.execution verify_evidence_chain Verify the chain of execution evidence of one decision.
trust.freshness verify_freshness_proof Verify that a revocation feed was proven fresh.
trust.genesis *inspect_genesis Show, unverified, a genesis block's network and keys.
trust.genesis *verify_genesis Verify a genesis block against a root key.
trust.grants check_grant Check an offline grant's terms against its basis and the policies.
trust.grants envelope_secret_problem Find secret material in a grant's parameter envelope.
trust.grants grant_horizon Tell the last time at which a grant's use may be admitted.
trust.grants use_problem Find the first rule of a grant that a use breaks.
trust.grants use_secret_problem Find secret material in the use of a grant.
trust.invocation_token verify_invocation_token Verify a token for a bearer and a capability.
trust.justification verify_justification_proof Verify the signed trace of a decision's gates.
trust.key_succession genesis_refusal Tell why a genesis block is refused.
trust.key_succession verify_key_history Verify an authority's key history from its root key.
trust.logic_attestation verify_model_attestation Verify an agent's model, prompt and tools.
trust.mediation *verify_guard_receipt Verify a guard's receipt for a command that it ran.
trust.mediation validate_mediation_request Check a request to a guard, without running it.
trust.out_of_band check_break_glass Verify the record of an emergency change.
trust.out_of_band check_observation Verify an observer's record of a change.
trust.overlay_discovery merge_discovery_records Merge discovery records into a cache.
trust.overlay_discovery verify_discovery_record Verify a discovery record by the key inside it.
trust.oversight evaluate_oversight_policy Tell whether an action needs a human's approval.
trust.oversight verify_dual_signed_commitment Verify the agent's and the approver's signatures.
trust.privacy bucket_timestamp Round a time down to a privacy bucket.
trust.privacy normalize_payload_length Pad a payload to a multiple of a block size.
trust.privacy scan_metadata_fingerprints List the headers that a privacy profile strips.
trust.purge prove_nullification_inclusion Prove that a purge receipt is in a registry.
trust.purge verify_nullification_inclusion Verify that a purge receipt is in a registry.
trust.remediation admin_approval_valid Verify an operator's request by the key inside it.
trust.remediation check_remediation Verify a remediation record.
trust.remediation decision_plan Plan the remediation of a decision that was denied on review.
trust.remediation emergency_map Map emergency capabilities to the ones that they stand for.
trust.remediation next_state Tell a remediation's state after an event.
trust.remediation remediation_plan Plan the remediation of a judged change.
trust.remediation remediation_record_problem Check a remediation record as it was received.
trust.remediation request_approval_problem Check the signed request for a review.
trust.remediation review_approval_problem Check the signed requests inside a review.
trust.remediation review_holder_problem Check that a second holder decides a review.
trust.remediation review_request_problem Check that a change's actor did not ask for its review.
trust.remediation rfc3339 Parse a timestamp as a remediation does.
trust.remediation rotation_problem Check that a rotation can replace a change.
trust.risk_signal *inspect_risk Show, unverified, a peer's risk signal.
trust.risk_signal assess_seed_isolation Assess whether a peer built up trust to abuse it.
trust.risk_signal check_risk_signal_gate Verify a risk signal and compare it with a minimum.
trust.selective_disclosure prove_capability_membership Disclose one capability of a commitment.
trust.selective_disclosure verify_capability_proof Verify the disclosure of one capability.
trust.supply_chain verify_supply_chain_maintainer_gate Verify that a maintainer may release.
trust.treaty verify_attestation_with_treaty Verify a foreign attestation under a treaty.
trust.treaty verify_recognition_treaty Verify a recognition treaty.
trust.treaty verify_sovereign_revocation_feed Verify a sovereign's revocation feed.
workflows.audit_pack check_completeness Match an outside log's changes with an audit's records.
workflows.audit_pack parse_changes Parse an outside log of changes, in CSV or JSON.
workflows.audit_pack verify_audit_pack Verify an audit pack's files against a root key.
workflows.proof inspect_proof_bundle Check an unsigned remote proof's summary for consistency.
workflows.trust_bundle bundle_hash Compute the hash of a trust bundle.
workflows.trust_bundle bundle_summary Summarise a trust bundle.
workflows.trust_bundle validate_bundle_against_review Compare a trust bundle with a review.
workflows.trust_bundle validate_trust_bundle Check a trust bundle's structure, not authenticity.
"""

SIGNING = """
interop.jose decision_to_jwt Sign a policy decision as a JWT.
trust.agreement accept_counter Accept a counter-offer, which completes an agreement.
trust.agreement accept_offer Accept an offer as its responder; the offerer then cosigns.
trust.agreement build_counter Sign a counter-offer with narrower terms.
trust.agreement build_offer Sign an offer of capabilities, the first step of an agreement.
trust.agreement cosign_agreement Add the second signature to an agreement.
trust.atlas build_trust_path_cache Sign an Atlas cache of trust paths for many pairs.
trust.atlas cache_trust_path Sign the trust path between two sovereigns.
trust.atlas prune_graph Prune dead edges from a graph, and sign an account of them.
trust.attestation *create_attestation_policy Sign which models and tools an agent may run.
trust.consensus assemble_consensus_proof Sign a consensus proof from validators' votes.
trust.consensus cast_validator_vote Sign a validator's vote on a justification proof.
trust.consensus issue_ephemeral_identity Issue a short-lived identity from a consensus proof.
trust.context *evaluate_context Decide a request under an agreement, and sign the decision.
trust.context sign_boundary_policy Sign a boundary policy.
trust.context_integrity create_context_integrity_record Sign a commitment to an agent's context.
trust.data_usage *create_data_policy Sign a data licence.
trust.data_usage *create_data_record Sign the record of a data access.
trust.data_usage create_data_access_intent Sign an intent to access data.
trust.delegation build_delegation Delegate part of an agreement; the delegate then cosigns.
trust.delegation cosign_delegation Accept a delegation as its delegate.
trust.evidence build_trust_evidence Sign a trust decision as evidence.
trust.execution record_execution Sign the evidence that a decision was executed.
trust.freshness issue_freshness_proof Sign a proof that a revocation feed is current.
trust.invocation_token issue_invocation_token Issue a bearer token under an agreement.
trust.invocation_token record_invocation_use Sign the record of one use of a token.
trust.justification sign_justification_proof Sign the trace of a decision's gates.
trust.key_succession *prove_succession Sign a key succession with the new key that it names.
trust.logic_attestation create_model_attestation Sign an agent's model, prompt and tools.
trust.overlay_discovery build_discovery_feed Sign a feed of discovery records.
trust.overlay_discovery create_discovery_record Sign a sovereign's endpoints for discovery.
trust.oversight approve_commitment Approve a proposed action; no proof that a human did.
trust.oversight propose_commitment Sign an agent's request for a human's approval.
trust.oversight reject_commitment Reject a proposed action with the approver's key.
trust.privacy *create_privacy_profile Sign the rules that hide a message's metadata.
trust.privacy apply_privacy_profile Pad and strip a message, and sign its envelope.
trust.purge build_nullification_registry Sign a Merkle registry of purge receipts.
trust.purge create_nullification_receipt Sign the purge of an expired identity.
trust.risk_signal create_risk_signal Sign a new risk signal about a peer.
trust.risk_signal decay_risk_signal Apply the passing of time to a risk signal.
trust.risk_signal update_risk_signal Update a risk signal from execution evidence.
trust.selective_disclosure commit_capabilities Sign a Merkle commitment to capabilities.
trust.selective_disclosure issue_nullifier Sign a nullifier, which makes a proof single-use.
"""
