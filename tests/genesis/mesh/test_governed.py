"""Governed calls: one decision for one caller, tool, provider and arguments, spent once."""

import asyncio
import json
import sqlite3
from contextlib import closing

import msgspec
import pytest
from genesis_mesh.models.context import BoundaryDecision
from genesis_mesh.trust.context import verify_boundary_decision
from genesis_mesh.trust.evidence_store import (
    ExecutorKey,
    parse_export_lines,
    verify_evidence_events,
)

from netmesh import Access, tool
from netmesh.base.cap_id import ToolKey
from netmesh.base.errors import UsageError
from netmesh.genesis.mesh import ledger, reports
from netmesh.genesis.mesh.permit import decode_permit, describe_call
from netmesh.services.catalog_index import Capability
from netmesh.wire.status import Status
from tests.support.genesis_mesh import Bank, failure, limit_argument, until

FIVE = b'{"amount":5}'


class Pair:
    @classmethod
    async def on(cls, site, server="bank", access=Access.PUBLIC):
        self = cls()
        self.site, self.server = site, server
        self.provider, self.caller = await site.node("provider"), await site.node("caller")
        self.bank = await Bank().publish(self.provider, access, server)
        self.attestation = self.caller.member.attest(*(f"{server}/{e}" for e in self.bank.tools))
        self.peer = await self.caller.connect(self.provider.contact)
        return self

    async def permit(self, name="pay", request=FIVE):
        key = ToolKey(self.provider.identity.entity_id, self.server, name)
        capability = Capability(key.cap_id, key, self.bank.tools[name], self.peer, None)
        return await self.caller.petition(capability, request)

    def send(self, permit, name="pay", peer=None):
        return (peer or self.peer).call(self.bank.tools[name].service, permit)

    async def refusal(self, *call):
        error = await failure(self.send(*call))
        assert (error.status, error.may_have_run) == (Status.ADMISSION_DENIED, False)
        return error.message

    def evidence(self):
        member = self.provider.member
        return reports.verify(member.home, member.signer, 100)

    def outcomes(self):
        return [(each["outcome"], each["detail"]) for each in self.evidence()["records"]]

    async def restart(self):
        await self.provider.__aexit__()
        self.provider = await self.site.open(self.provider.member)
        await self.bank.publish(self.provider)
        self.peer = await self.caller.connect(self.provider.contact)

    def revoke_attestation(self):
        self.site.authority.post(f"/admin/attestations/{self.attestation}/revoke", {})


def changed(permit, **changes):
    return msgspec.msgpack.encode(msgspec.structs.replace(decode_permit(permit), **changes))


async def test_governed_calls_leave_evidence_that_verifies_offline(own_site):
    pair, authority = await Pair.on(own_site, access=Access.genesis("client")), own_site.authority
    secret = "a memo that only the provider may read"
    assert await pair.caller.call("bank/pay", {"amount": 5, "memo": secret}) == 5
    assert [each async for each in pair.caller.stream("bank/count", {"to": 3})] == [0, 1, 2]
    assert (await failure(pair.caller.call("bank/pay", {"amount": -1}))).may_have_run
    assert not (await failure(pair.caller.call("bank/refund", {"value": 1}))).may_have_run
    assert await pair.caller.call("bank/rate") == 3
    await until(lambda: pair.evidence()["uploaded"] == 4)
    export = authority.get("/admin/evidence/export", operator="read")
    keys = authority.get("/admin/evidence/executor-keys", operator="read")["executor_keys"]
    authority.stop()
    assert pair.evidence()["verified"]
    assert pair.outcomes() == [("success", None)] * 2 + [
        ("failure", "failed"),
        ("failure", "not_run"),
    ]
    verdict = verify_evidence_events(
        parse_export_lines(export.splitlines()),
        na_public_keys=pair.provider.member.home.history(),
        executor_keys={
            e["key_id"]: ExecutorKey(e["key_id"], e["public_key"], e["executor_sovereign_id"])
            for e in keys
        },
    )
    assert (verdict.verified, verdict.decisions, verdict.executions) == (True, 4, 4)
    assert secret not in export


async def test_a_decision_fits_no_other_tool_arguments_provider_or_caller(site):
    pair = await Pair.on(site)
    permit = await pair.permit("refund")
    other_provider, other_caller = await site.node("rival"), await site.node("thief")
    other_bank = await Bank().publish(other_provider)
    to_rival = await pair.caller.connect(other_provider.contact)
    from_thief = await other_caller.connect(pair.provider.contact)
    for call in (
        (permit, "hold"),
        (changed(permit, request=b'{"amount":6}'), "refund"),
        (changed(permit, requested_at="2020-01-01T00:00:00+00:00"), "refund"),
        (permit, "refund", to_rival),
    ):
        assert "another tool, provider or arguments" in await pair.refusal(*call)
    assert "another caller" in await pair.refusal(permit, "refund", from_thief)
    assert "carries no decision" in await pair.refusal(FIVE, "refund")
    assert pair.bank.ran == other_bank.ran == []
    assert await pair.send(permit, "refund") == b"5"


async def test_a_decision_is_spent_once_across_processes_and_restarts(site):
    pair = await Pair.on(site)
    twin = await site.open(pair.provider.member)
    await pair.bank.publish(twin)
    peers = [pair.peer, await pair.caller.connect(twin.contact)] * 4
    permit = await pair.permit()
    calls = [pair.send(permit, "pay", peer) for peer in peers]
    assert (await asyncio.gather(*calls, return_exceptions=True)).count(b"5") == 1
    await twin.__aexit__()
    await pair.restart()
    assert "has been spent" in await pair.refusal(permit)
    assert pair.bank.ran == [5]


async def test_a_policy_sees_disclosed_arguments_and_its_signed_denial_runs_nothing(site):
    pair = await Pair.on(site, "capped")
    limit_argument(site.authority, "capped/pay", "amount", 100)
    assert await pair.caller.call("capped/pay", {"amount": 100}) == 100
    error = await failure(pair.caller.call("capped/pay", {"amount": 101}))
    assert (error.status, error.may_have_run) == (Status.DENIED, False)
    assert "the authority denied the call" in error.message

    member, request = pair.caller.member, b'{"amount":101}'
    call = describe_call(pair.bank.tools["pay"], pair.provider.identity.entity_id, request)
    context = {"request_parameters": call.parameters, "attributes": call.attributes}
    body = {"attestation_id": pair.attestation, "requested_capability": "capped/pay"}
    with member.home.client(enrollment := member.home.enrolled()) as client:
        path = "/node/boundary/evaluate"
        answer = member.signer.ask(client, enrollment, path, body | {"context": context}).require()
    denial, entries = answer["decision"], answer["justification_proof"]["trace"]["entries"]
    assert verify_boundary_decision(BoundaryDecision(**denial), member.home.history()).accepted
    [asked] = [e["inputs"]["requested_at"] for e in entries if "requested_at" in e["inputs"]][:1]
    permit = changed(await pair.permit(), request=request, requested_at=asked)
    for decision, reason in (
        (denial, "unauthorized_policy_gate_failure"),
        (denial | {"authorized": True}, "invalid_signature"),
        (denial | {"note": 1}, "unknown fields"),
    ):
        assert reason in await pair.refusal(changed(permit, decision=json.dumps(decision).encode()))
    for ambiguous in (b'{"amount":900,"amount":5}', b'{"amount":5,"Amount":900}'):
        assert (await failure(pair.permit("pay", ambiguous))).status == Status.BAD_REQUEST
        await pair.refusal(changed(permit, request=ambiguous))
    assert pair.bank.ran == [100]


async def test_revoking_the_attestation_ends_calls_and_voids_decisions_in_hand(site):
    pair = await Pair.on(site)
    permit = await pair.permit()
    call = asyncio.ensure_future(pair.caller.call("bank/hold"))
    await until(lambda: pair.bank.ran)
    pair.revoke_attestation()
    assert (await failure(call)).status == Status.ADMISSION_DENIED
    assert "attestation has been revoked" in await pair.refusal(permit)
    assert "authority denied" in (await failure(pair.permit())).message
    assert "no attestation" in (await failure(pair.permit())).message
    assert pair.bank.ran == pair.bank.ended == ["hold"]
    pair.caller.member.attest("bank/pay")
    assert await pair.caller.call("bank/pay", {"amount": 1}) == 1


async def test_revoking_only_the_certificate_does_so_too_on_a_public_tool(site):
    pair = await Pair.on(site, access=Access.PUBLIC)
    permit = await pair.permit()
    call = asyncio.ensure_future(pair.caller.call("bank/hold"))
    await until(lambda: pair.bank.ran)
    pair.caller.member.revoke()
    assert (await failure(call)).status == Status.ADMISSION_DENIED
    await pair.refusal(permit)
    assert "certificate_revoked" in (await failure(pair.permit())).message
    assert pair.bank.ran == pair.bank.ended == ["hold"]
    await until(lambda: pair.outcomes() == [("partial", "cancelled")])


async def test_a_decision_does_not_widen_the_tools_access(site):
    pair = await Pair.on(site, access=Access.genesis("operator"))
    await pair.refusal(await pair.permit())
    assert pair.bank.ran == []


async def test_a_revoked_provider_runs_nothing(site):
    pair = await Pair.on(site)
    pair.provider.member.revoke()
    judge = pair.provider.verifier.trust.genesis
    await until(lambda: pair.provider.member.cert_id in judge.lists.certificates)
    assert "provider's own certificate" in await pair.refusal(await pair.permit())


async def test_an_expired_decision_is_refused(site, monkeypatch):
    pair = await Pair.on(site)
    permit, now = await pair.permit(), pair.provider.verifier.now
    until_then = BoundaryDecision.model_validate_json(decode_permit(permit).decision)
    later = until_then.decision_valid_until.timestamp() + 1
    lists = pair.provider.verifier.trust.genesis
    monkeypatch.setattr(lists, "objection", lambda *_: None)  # Its list would be stale by then.
    monkeypatch.setattr(pair.provider.verifier, "now", lambda: max(now(), later))
    assert "decision_expired" in await pair.refusal(permit)


async def test_evidence_waits_out_the_authority_and_a_restart(own_site, monkeypatch):
    pair, authority = await Pair.on(own_site), own_site.authority
    permits = [await pair.permit() for _ in range(3)]
    await until(lambda: pair.provider.verifier.trust.genesis.lists.attestations is not None)
    authority.stop()
    error = await failure(pair.caller.call("bank/pay", {"amount": 1}))
    assert (error.status, error.may_have_run) == (Status.UNREACHABLE, False)
    monkeypatch.setattr(ledger, "MAX_QUEUED", 2)
    assert [await pair.send(each) for each in permits[:2]] == [b"5", b"5"]
    error = await failure(pair.send(permits[2]))
    assert (error.status, error.may_have_run) == (Status.BACKPRESSURE, False)
    await pair.provider.__aexit__()
    assert (pair.evidence()["queued"], pair.bank.ran) == (2, [5, 5])
    authority.start()
    await pair.restart()
    await until(lambda: pair.evidence()["uploaded"] == 2)
    assert await pair.send(permits[2]) == b"5"


async def test_a_call_that_outlasts_its_decision_or_its_provider_has_its_evidence_taken(own_site):
    own_site.authority.service.decision_lifetime_seconds = 2
    pair = await Pair.on(own_site)
    permit = await pair.permit("hold", b"{}")
    call = asyncio.ensure_future(pair.send(permit, "hold"))
    end = BoundaryDecision.model_validate_json(decode_permit(permit).decision).decision_valid_until
    await until(lambda: pair.bank.ran and pair.provider.verifier.now() > end.timestamp())
    await pair.provider.__aexit__()
    assert (await failure(call)).may_have_run
    assert (pair.outcomes(), pair.evidence()["uploaded"]) == ([("partial", "cancelled")], 1)


async def test_tampered_evidence_fails_offline_and_does_not_block_the_queue(own_site):
    pair = await Pair.on(own_site)
    for amount in (1, 2, 3):
        await pair.caller.call("bank/pay", {"amount": amount})
    await pair.provider.__aexit__()
    home = pair.provider.member.home
    with closing(sqlite3.connect(home.evidence)) as db, db:
        db.execute("UPDATE calls SET state = 'queued'")
        db.execute(
            "UPDATE calls SET evidence = replace(evidence, 'success', 'failure') WHERE number = 1"
        )
        db.execute("""UPDATE calls SET context = replace(context, '"amount":2', '"amount":9')""")
    reports.upload(home)
    report = pair.evidence()
    assert (report["verified"], report["rejected"], report["uploaded"]) == (False, 1, 2)
    assert [each["reason"] for each in report["failures"]] == [
        "evidence_invalid_signature",
        "context_mismatch",
    ]


async def test_what_is_missing_is_named(site):
    pair, stranger = await Pair.on(site), await site.open(await site.member("stranger"))
    assert "genesis enroll" in (await failure(stranger.call("bank/pay", {"amount": 1}))).message
    with pytest.raises(UsageError, match="genesis enroll"):
        await Bank().publish(stranger)
    keyless = await site.node("keyless")
    keyless.member.attest("bank/pay", subject_public_key=None)
    message = (await failure(keyless.call("bank/pay", {"amount": 1}))).message
    assert "public key lists the capability bank/pay" in message

    @tool(governed=True, disclose="amuont")
    def misspelt(amount: int) -> int: ...

    with pytest.raises(UsageError, match="no argument 'amuont'"):
        pair.provider.serve_tool(misspelt)
    assert pair.bank.ran == []
