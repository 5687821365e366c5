def test_each_operator_has_its_tier(authority):
    certificate = authority.enroll()
    revocation = {"cert_id": certificate["cert_id"], "reason": "unspecified"}
    invitation = {"roles": ["role:client"]}

    assert authority.request("POST", "/admin/invite", invitation, operator="read").status == 403
    assert authority.request("POST", "/admin/invite", invitation, operator="standard").status == 201
    assert authority.request("POST", "/admin/revoke", revocation, operator="standard").status == 403
    authority.post("/admin/revoke", revocation)
    authority.stop()
    authority.start()
    assert certificate["cert_id"] in authority.revoked()
    assert authority.get("/admin/evidence/executor-keys", operator="read") is not None
