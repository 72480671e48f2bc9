import shutil
import types

import pytest

from tests.support import orders
from tests.support.databases import Sqlite, writing
from tests.support.replicas import same_table
from tests.support.site import ids, local_source, wait_for


def audit(folder):
    return {file.name: file.read_bytes() for file in folder.glob("*.audit")}


def test_mirror_is_byte_identical_through_breaks(site, any_shop):
    site.launch(any_shop, host='audit_file_size = "4KiB"')
    mirror = site.folder / "mirror"
    with writing(any_shop, orders.churn) as more:
        for _ in range(3):
            running = site.start("dbenterprise", "mirror", "shop", "--to", mirror)
            more()
            site.kill_role("host")
            more(40)
            assert running.running(), running.err.read_text()
            running.kill()
        running = site.start("dbenterprise", "mirror", "shop", "--to", mirror)
        more()
    site.tail("shop")
    wait_for(lambda: audit(mirror) == audit(site.trail(kind="audit")), "the open file too")
    assert len(audit(mirror)) > 2 and "another process" in site.fail(
        1, "dbenterprise", "mirror", "shop", "--to", mirror
    )
    assert running.stop() == 0
    assert any("mirror" in reader["name"] for reader in site.source_status("shop", "host_sources")["readers"])


@pytest.mark.parametrize("harm", ["flip", "cut", "header", "remove"])
def test_damaged_newest_file_is_fetched_again(site, shop, harm):
    site.launch(shop)
    orders.fill_files(site, shop, 2)
    orders.insert(shop, 3)
    site.run("dbenterprise", "mirror", "shop", "--to", "m", "--once")
    newest = site.folder / "m/00000003.audit"
    whole = newest.read_bytes()
    newest.unlink()
    if harm != "remove":
        newest.write_bytes({"flip": whole.replace(b"hidden", b"hiddem"), "cut": whole[:-3], "header": whole[9:]}[harm])
    orders.insert(shop, 4)
    assert "fetched again" in site.attempt("dbenterprise", "mirror", "shop", "--to", "m", "--once").stderr
    assert audit(site.folder / "m") == audit(site.trail(kind="audit"))


@pytest.mark.parametrize("content", [b"", b"no database" * 100])
def test_damaged_catalog_extract_and_trailing_bytes_are_mended(site, shop, content):
    site.launch(shop)
    orders.fill_files(site, shop, 2)
    site.run("dbenterprise", "mirror", "shop", "--to", "m", "--once", "--extract")
    mirror = site.folder / "m"
    for file in mirror.glob("catalog.db*"):
        file.unlink()
    (mirror / "catalog.db").write_bytes(content)
    (extract,) = mirror.glob("*.extract")
    extract.write_bytes(extract.read_bytes()[:-50])
    with (mirror / "00000001.audit").open("ab") as file:
        file.write(b"junk")
    site.run("dbenterprise", "mirror", "shop", "--to", "m", "--once", "--verify")
    assert audit(mirror) == audit(site.trail(kind="audit"))
    for file in (mirror / "00000001.audit", *mirror.glob("*.extract")):
        assert "hidden" in site.run("dbenterprise", "dump", file)
    assert len(list(mirror.glob("*.extract"))) == 1


def test_ranges_and_wrong_folders(site, shop):
    site.launch(shop)
    orders.fill_files(site, shop, 5)
    assert "audit files 2 to" in site.run("dbenterprise", "mirror", "shop", "--to", "m", "2-3")
    assert "a hole" in site.fail(1, "dbenterprise", "mirror", "shop", "--to", "m", "6")
    assert "another folder" in site.fail(1, "dbenterprise", "mirror", "shop", "--to", "m", "1+")
    whole = audit(site.folder / "m")
    (site.folder / "m/00000002.audit").unlink()
    (site.folder / "m/00000003.audit").write_bytes(whole["00000003.audit"].replace(b"hidden", b"hiddem"))
    site.run("dbenterprise", "mirror", "shop", "--to", "m", "2-3", "--verify")
    assert audit(site.folder / "m") == whole
    for folder in (".", site.trail(), site.trail(kind="audit")):
        assert "holds other files" in site.fail(2, "dbenterprise", "mirror", "shop", "--to", folder)
    site.run("dbenterprise", "quit")
    site.run("dbserver", "reset", "shop")
    site.start_director()
    assert "another source or lineage" in site.fail(1, "dbenterprise", "mirror", "shop", "--to", "m")


def test_clients_go_on_from_a_mirror_when_the_first_host_is_gone(site, make_site, shop):
    west = local_source("west", orders.WEST)
    site.launch(shop, more=west)
    second = make_site("second")
    orders.fill_files(site, shop, 1)
    site.run("dbenterprise", "mirror", "shop", "--to", second.folder / "mirror", "--once", "--extract")
    replicas = {name: Sqlite(second.folder / f"{name}.db") for name in ("shop", "west")}
    for name, replica in replicas.items():
        site.sync_to(replica, source=name)
    place = site.tail("shop", "--checkpoints")[-1]["location"]
    orders.fill_files(site, shop, 1, first=2)
    shop.execute(
        "INSERT INTO orders VALUES (3, 4, 0, ''); CREATE TABLE later (id INTEGER PRIMARY KEY); INSERT INTO later VALUES (9)"
    )
    site.run("dbenterprise", "mirror", "shop", "--to", second.folder / "mirror", "--once")
    orders.insert(shop, 4)
    ahead = Sqlite(second.folder / "ahead.db")
    site.sync_to(ahead)
    shop.execute("DELETE FROM orders WHERE id = 4")
    site.close()
    shutil.rmtree(site.folder)

    second.configure(types.SimpleNamespace(url="audit:mirror"), more=west)
    assert "has no database" in second.fail(1, "dbserver", "prepare", "shop")
    second.run("dbenterprise", "check")
    second.start_director()
    assert sorted(ids(second.tail("shop", start=place))) == [2, 3, 9]
    for name, replica in replicas.items():
        assert "cloned" not in second.sync_to(replica, source=name)
    assert replicas["west"].rows("SELECT id FROM orders") == [(1,), (2,)]
    for replica in (replicas["shop"], Sqlite(second.sync("shop"))):
        for table in ("orders", "later"):
            same_table(shop, replica, table)
    assert "past the end" in second.fail(1, "dbclient", "sync", "shop", "--to", ahead.url, "--once")
    assert ahead.rows("SELECT id FROM orders WHERE id = 4")
    assert second.source_status("shop", "host_sources")["state"] == "serving a mirror"


def test_second_host_serves_a_mirror_as_it_grows(site, make_site, shop):
    site.launch(shop)
    second = make_site("second")
    site.start("dbenterprise", "mirror", "shop", "--to", second.folder / "mirror")
    second.configure(types.SimpleNamespace(url="audit:mirror"))
    second.start_director()
    follower = second.follow("shop")
    orders.fill_files(site, shop, 2)
    orders.insert(shop, 3)
    follower.wait_for_ids([1, 2, 3])
    assert "mirror --extract" in second.fail(1, "dbclient", "sync", "shop", "--to", "sqlite:r.db", "--once")
