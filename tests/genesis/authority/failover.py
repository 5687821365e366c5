"""Kills one of two replicas in the middle of writes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

from netmesh.crypto.identity import Identity
from tests.support.genesis import signed_by
from tests.support.mcp import until

WRITERS = 4


def check_a_kill_loses_no_acknowledged_write(doomed, survivor, kill):
    certificate, invitation = doomed.enroll()["cert_id"], doomed.invite()
    issued, revoked = [], []
    assert survivor.revoked() == set()  # It must not go on serving this list.

    def write_until_cut_off():
        with suppress(OSError, HTTPException):
            for _ in range(2000):
                body = {"subject_id": "node", "roles": ["role:client"]}
                issued.append(name := doomed.post("/admin/attestations", body)["attestation_id"])
                doomed.post(f"/admin/attestations/{name}/revoke", {"reason": "test"})
                revoked.append(name)
            raise AssertionError("the replica was never killed")

    with ThreadPoolExecutor(WRITERS) as pool:
        writers = [pool.submit(write_until_cut_off) for _ in range(WRITERS)]
        try:
            until(lambda: len(revoked) >= 20 or any(each.done() for each in writers), timeout=60)
            doomed.revoke(certificate)
        finally:
            kill()
    for writer in writers:
        writer.result()

    assert len(revoked) >= 20
    statuses = {name: survivor.get(f"/attestations/{name}")["status"] for name in issued}
    assert {statuses[name] for name in revoked} == {"revoked"}
    assert survivor.revoked() == {certificate}
    survivor.post("/join", signed_by(Identity.generate(), invite_token=invitation), operator=None)
