"""Two real servers on one PostgreSQL."""

from tests.genesis.authority.failover import check_a_kill_loses_no_acknowledged_write


def test_killing_one_replica_loses_no_acknowledged_write(rig, new_database):
    database = new_database()
    rig.init(env=database)
    doomed, survivor = rig.serve(env=database), rig.serve(env=database)
    assert survivor.get("/readyz")["ha_mode"] == "on"
    check_a_kill_loses_no_acknowledged_write(doomed, survivor, doomed.kill)
    assert not rig.state.sqlite.exists()

    assert "undo every revocation" in rig.refusal("init", env=new_database())
    assert "undo every revocation" in rig.refusal("init")
    assert "keys are not in" in rig.refusal("init", "--bootstrap-out=o", state="new", env=database)
