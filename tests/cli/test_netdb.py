from netmesh.store.netdb.store import NetDb
from tests.support.netdb import contents, files_under


def netdb(cli, line):
    return cli.run("netdb", *line.split())


def ids(cli, line):
    return [record["id"] for record in netdb(cli, line).json()]


def test_tasks(cli):
    assert netdb(cli, "tasks ls")[:2] == (2, "")
    created = netdb(cli, "tasks create 0xffffffffffffffff --title Ship").json()
    assert created == {"kind": "task_created", "id": 2**64 - 1, "seq": 0}
    with NetDb(cli.data_dir / "netdb", create=False) as db:
        for id, title in enumerate(["shipped", "shipping", "other", "shipment"]):
            db.tasks.create(id, title)
        assert netdb(cli, "tasks create 2 --title again")[:2] == (2, "")
        assert netdb(cli, "tasks create 2 --title again --force").code == 0
        assert netdb(cli, "tasks complete 1").code == 0
        assert netdb(cli, "tasks rename 9 --title unknown")[:2] == (1, "")
        assert db.tasks.get(2).title == "again"
    assert ids(cli, "tasks ls --status pending --text SHIP --after 0 --limit 1") == [3]


def test_memories(cli):
    netdb(cli, "memories store 1 --content c --tag a b --tag a").json()
    with NetDb(cli.data_dir / "netdb") as db:
        assert db.memories.get(1)[1:4] == ("c", ("a", "b", "a"), "cli")
        db.memories.store(2, "d", tags=["b", "a"])
        db.memories.store(3, "e", tags=["a"])
    netdb(cli, "memories pin 2").json()
    assert ids(cli, "memories ls --tag a b --unpinned") == [1]
    assert ids(cli, "memories ls --pinned") == [2]


def test_snapshot_and_restore(cli):
    with NetDb(cli.home / "old") as old, NetDb(cli.home / "new") as new:
        old.tasks.create(1, "moved")
        old.memories.store(1, "left out")
        new.tasks.create(2, "dropped")
        written = netdb(cli, "snapshot --store old --out s.bin --with-memories false").json()
        size = (cli.home / "s.bin").stat().st_size
        assert written == {"path": "s.bin", "bytes": size}
        restore = "restore --store new --from s.bin --clear"
        assert netdb(cli, restore)[:2] == (2, "")
        read = netdb(cli, f"{restore} --allow-origin-zero").json()
        assert read == {"path": "new", "bytes_read": size}
        assert contents(new) == (contents(old)[0], [])


def test_the_store_is_the_flags_or_else_the_profiles(cli):
    cli.write("config/net-mesh/config.toml", '[default]\nnetdb = "~/notes"')
    for flag, expected in {"": ("~/notes", "profile"), "--store s": ("s", "flag")}.items():
        plan = netdb(cli, f"restore --from absent --clear --inspect-target {flag}").json()
        assert (plan["store"], plan["provenance"]["store"]) == expected
    netdb(cli, "tasks create 1 --title t").json()
    assert (cli.home / "notes" / "netdb.sqlite3").exists()


def test_the_originals_directory_is_refused_untouched(cli):
    cli.write("s/cortex/tasks/manifest", "theirs")
    cli.write("s.bin", b"\0\0")
    before = files_under(cli.home)
    code, _, err = netdb(cli, "restore --store s --from s.bin --clear --origin 1")
    assert (code, "netdb snapshot" in err) == (3, True)
    assert files_under(cli.home) == before
