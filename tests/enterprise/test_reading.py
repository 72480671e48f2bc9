import json
import re
import shutil

import pytest

from tests.support import orders
from tests.support.databases import Sqlite, same_rows, same_sqlite_tables, writing
from tests.support.site import ids, local_source, wait_for

WEST = local_source("west", orders.WEST)
MANUAL = 'start = "manual"\n'


def test_only_holds_clients_to_the_cached_range(site, shop):
    site.launch(shop, cache=MANUAL + 'read = "only"', more=WEST + local_source("loose", orders.WEST, cache=None))
    orders.fill_files(site, shop, 4)
    assert "dbenterprise cache shop" in site.fail(1, "dbclient", "tail", "west", "--once")
    site.run("dbenterprise", "cache", "shop", "1-2")
    for source in ("shop", "west", "loose"):
        assert ids(site.tail(source)) == [1, 2]
    client = site.follow("west")
    site.run("dbenterprise", "cache", "shop", "3")
    client.wait_for_ids([1, 2, 3])


@pytest.mark.parametrize("source", ["shop", "west"])
def test_only_clones_from_an_extract_within_the_cache(site, shop, source):
    site.launch(shop, cache=MANUAL + 'read = "only"', more=WEST)
    orders.fill_files(site, shop, 1)
    site.run("dbenterprise", "cache", "shop")
    assert "--extract" in site.fail(1, "dbclient", "sync", source, "--to", "sqlite:r.db", "--once")
    site.run("dbenterprise", "cache", "shop", "--extract")
    orders.fill_files(site, shop, 2, first=2)
    site.run("dbenterprise", "cache", "shop", "2", "--extract")
    assert Sqlite(site.sync(source)).rows("SELECT id FROM orders") == [(1,), (2,)]


def test_snapshot_from_an_old_extract_says_so_and_winds_no_replica_back(site, shop):
    site.launch(shop, cache=MANUAL + 'read = "only"')
    site.run("dbenterprise", "cache", "shop", "--extract")
    orders.fill_files(site, shop, 2)
    site.run("dbenterprise", "cache", "shop")
    replica = Sqlite(site.sync("shop"))
    assert "later updates" in site.attempt("dbclient", "snapshot", "shop", "--to", "csv:out").stderr
    assert "--extract" in site.fail(1, "dbclient", "snapshot", "shop", "--to", replica.url)
    assert "past --until" in site.attempt("dbclient", "sync", "shop", "--to", replica.url, "--until", "1").stderr
    same_sqlite_tables(shop, replica.file)
    assert "as far as the server offers" in site.run("dbclient", "verify", "shop", "--to", replica.url)


def test_check_notices_a_held_cache_of_an_earlier_lineage(site, shop):
    site.launch(shop, cache=MANUAL + 'read = "only"')
    site.run("dbenterprise", "cache", "shop")
    site.run("dbenterprise", "quit")
    site.run("dbserver", "reset", "shop")
    site.start_director()
    assert "set up anew" in site.fail(1, "dbenterprise", "check")
    site.run("dbenterprise", "cache", "shop")
    site.run("dbenterprise", "check")


def test_extract_can_be_taken_beside_a_running_cacher(site, shop):
    site.launch(shop, cache='read = "only"')
    site.process_id("cache-shop")
    orders.insert(shop, 1)
    site.run("dbenterprise", "cache", "shop", "--extract")
    same_sqlite_tables(shop, site.sync("shop"))


def test_if_available_goes_through_every_tier_and_back(site, shop):
    without_local = local_source("west", orders.WEST, cache='read = "if-available"')
    site.launch(shop, cache=MANUAL + 'wait = "0s"', more=without_local)
    orders.fill_files(site, shop, 2)
    site.run("dbenterprise", "cache", "shop", "2")
    shutil.copytree(site.trail("west"), site.folder / "west-at-2")
    orders.fill_files(site, shop, 2, first=3)
    site.run("dbenterprise", "cache", "shop", "3")
    shutil.rmtree(site.trail("west"))
    shutil.copytree(site.folder / "west-at-2", site.trail("west"))
    # File 1 is on the host alone, 2 in the local cache, 3 in the base cache, and 4 on the host again.
    lines = site.tail("west", "--checkpoints")
    assert [line["type"] for line in lines] == ["start", *["create"] * 4, "checkpoint"]
    client = site.follow("west")
    client.wait_for_ids([1, 2, 3, 4])
    wait_for(lambda: site.served_from("west") == ["host"])
    site.configure(shop, cache=MANUAL + 'wait = "forever"', more=without_local)
    cacher = site.start("dbenterprise", "cache", "shop")
    wait_for(lambda: site.served_from("west") == ["local cache"])
    orders.insert(shop, 5)
    client.wait_for_ids([1, 2, 3, 4, 5])
    cacher.kill()
    orders.insert(shop, 6)
    client.wait_for_ids([1, 2, 3, 4, 5, 6])
    wait_for(lambda: site.served_from("west") == ["host"])


def test_no_gap_or_repeat_while_the_cacher_comes_and_goes(site, postgres_shop):
    site.launch(postgres_shop, host='audit_file_size = "8KiB"', cache=MANUAL + 'wait = "forever"', more=WEST)
    clients = {source: site.follow(source) for source in ("shop", "west")}
    with writing(postgres_shop, orders.churn) as wait_for_writes:
        for _ in range(4):
            cacher = site.start("dbenterprise", "cache", "shop")
            wait_for(lambda: site.served_from("west") == ["local cache"])
            wait_for_writes(50)
            cacher.kill()
            wait_for_writes(50)
    for source, client in clients.items():
        expected = site.tail(source)
        client.wait_for_ids(ids(expected))
        assert [line for line in client.lines() if "dataset" in line] == expected


def test_clients_wait_for_a_running_cacher_rather_than_load_the_host(site, shop):
    site.launch(shop)
    site.wait_until_cached()
    clients = [site.follow("shop") for _ in range(3)]
    orders.insert(shop, 1)
    for client in clients:
        client.wait_for_ids([1])
    wait_for(lambda: site.served_from("shop") == ["base cache"] * 3)
    assert len(site.source_status("shop", "host_sources")["clients"]) == 1


def test_never_skips_that_cache(site, shop):
    skipping = local_source("west", orders.WEST, cache='read = "never"')
    site.launch(shop, more=skipping)
    orders.insert(shop, 1)
    site.wait_until_cached("west")
    client = site.follow("west")
    wait_for(lambda: site.served_from("west") == ["base cache"])
    site.configure(shop, cache='read = "never"', more=skipping)
    wait_for(lambda: site.served_from("west") == ["host"])
    orders.insert(shop, 2)
    client.wait_for_ids([1, 2])


def test_uncached_base_relays_its_host(site, shop):
    site.launch(shop, cache=None, more=local_source("west", orders.WEST, cache=None))
    orders.insert(shop, 1)
    site.sync("west")
    orders.insert(shop, 2)
    assert Sqlite(site.sync("west")).rows("SELECT id FROM orders") == [(1,), (2,)]
    assert not site.trail().exists()
    assert "/shop/[west] sqlite:" in site.source_status("shop", "host_sources")["readers"][0]["name"]


def test_without_before_images_files_are_smaller_and_replicas_right(site, shop):
    full = f'[source.full]\nupstream = "127.0.0.1:{site.host_port}"\nupstream_source = "shop"\n[source.full.cache]\n'
    # These values reach the audit as before-images only, however it is cut into frames.
    orders.insert(shop, *range(1000, 1300))
    shop.execute("UPDATE orders SET secret = hex(randomblob(40))")
    site.launch(shop, cache="before_images = false", more=WEST + full)
    shop.execute("DELETE FROM orders")
    for key in range(1, 200, 20):
        orders.insert(shop, *range(key, key + 20))
    for source in ("shop", "west"):
        site.sync(source)
    shop.execute(
        "UPDATE orders SET secret = hex(randomblob(40)); UPDATE orders SET id = 500 WHERE id = 1;"
        "UPDATE orders SET region = 4 WHERE id % 2 = 0; DELETE FROM orders WHERE id > 100 AND id < 500"
    )
    for source in ("shop", "west", "full"):
        site.wait_until_cached(source)
    moved = next(line for line in site.tail("west") if line.get("after", {}).get("id") == 500)
    assert moved["before"] == {"id": 1}
    same_sqlite_tables(shop, site.sync("shop"))
    same_rows(Sqlite(site.sync("west")).rows("SELECT * FROM orders"), shop.rows(orders.WEST))
    assert site.source_status("shop")["bytes"] < 0.8 * site.source_status("full")["bytes"]

    site.configure(shop, cache="before_images = false", more=WEST + local_source("later", orders.WEST))
    site.wait_until_cached("later")
    assert site.tail("later") == site.tail("west")
    site.configure(shop, cache="before_images = false", more=local_source("west", orders.WEST, cache=None))
    assert "set before_images = true" in site.fail(2, "dbenterprise", "check")


def test_same_location_on_host_director_and_a_second_enterprise_server(site, make_site, shop):
    site.launch(shop, more=local_source("west", orders.WEST, settings='key = "k"'))
    far = make_site("far")
    far.write_config(
        f'[director]\nlisten = "127.0.0.1:{far.port}"\n[source.copy]\nupstream = "127.0.0.1:{site.port}"\n'
        'upstream_source = "west"\nupstream_key = "k"\n[source.copy.cache]\n'
    )
    far.start_director()
    orders.insert(shop, 1)
    replica = site.sync("shop", "--server", f"127.0.0.1:{site.host_port}")
    far.sync("copy")
    orders.insert(shop, 2)
    assert "applied 1 update" in site.run("dbclient", "sync", "shop", "--to", f"sqlite:{replica}", "--once")
    assert site.tail("shop") == site.tail("shop", "--server", f"127.0.0.1:{site.host_port}")
    assert far.tail("copy") == site.tail("west")
    same_rows(Sqlite(far.sync("copy")).rows("SELECT * FROM orders"), shop.rows(orders.WEST))


def test_cache_written_live_is_repacked_under_its_readers(site, postgres_shop):
    site.launch(postgres_shop, more=WEST)
    clients = {source: site.follow(source) for source in ("shop", "west")}
    with writing(postgres_shop, orders.churn) as wait_for_writes:
        wait_for_writes(2500)
    host = site.tail("shop", "--server", f"127.0.0.1:{site.host_port}")
    clients["shop"].wait_for_ids(ids(host))
    clients["west"].wait_for_ids(ids(site.tail("west")))
    assert site.tail("shop") == host
    assert site.tail("shop", start=host[1234]["location"]) == host[1234:]

    def frames(kind):
        lines = map(json.loads, site.run("dbenterprise", "dump", site.trail(kind=kind) / "00000001.audit").splitlines())
        return sum(line["type"] == "frame" for line in lines)

    site.run("dbenterprise", "quit")
    assert frames("cache") < frames("audit") / 10


def test_deleted_cache_folder_is_fetched_again(site, shop):
    site.launch(shop, more=WEST)
    orders.fill_files(site, shop, 2)
    client = site.follow("west")
    site.wait_until_cached("west")
    shutil.rmtree(site.folder / "data" / "cache")
    orders.insert(shop, 3)
    client.wait_for_ids([1, 2, 3])
    wait_for(lambda: site.afns() == site.afns("west") == [1, 2, 3])
    assert site.logs().count("there is no cache in") == 2


@pytest.mark.parametrize("left", ["tip", "tip|catalog", "tip|first", "catalog", "0*3.audit"])
def test_cache_folder_deleted_in_part_is_fetched_again(site, shop, left):
    site.launch(shop)
    orders.fill_files(site, shop, 3)
    site.wait_until_cached()
    for file in site.trail().iterdir():
        if file.is_file() and not re.match(left, file.name):
            file.unlink()
    orders.fill_files(site, shop, 1, first=4)
    assert ids(site.tail("shop")) == [1, 2, 3, 4]
    site.wait_until_cached()
    wait_for(lambda: "shop: sound" in site.attempt("dbenterprise", "scrub", "shop").stdout.splitlines()[-1])
    assert site.afns()[:4] == [1, 2, 3, 4] and "lacks the audit" not in site.logs()


def test_before_images_turned_on_again_are_fetched(site, shop):
    site.launch(shop, cache="before_images = false")
    orders.insert(shop, 1)
    shop.execute("UPDATE orders SET region = 4")
    site.wait_until_cached()
    site.configure(shop, more=WEST)
    wait_for(lambda: "end" in site.source_status("west"))
    site.wait_until_cached("west")
    assert [line["type"] for line in site.tail("west")] == ["create", "delete"]


def test_host_lets_a_reader_go_once_the_cache_serves_it(site, shop):
    site.launch(shop, cache='read = "never"')
    site.tail("shop", "--name", "roamer")
    on_host = lambda: [
        reader for reader in site.source_status("shop", "host_sources")["readers"] if "roamer" in reader["name"]
    ]
    assert on_host()
    site.configure(shop)
    site.tail("shop", "--name", "roamer")
    assert not on_host()
