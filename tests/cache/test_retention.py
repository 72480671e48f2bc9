from tests.support import orders
from tests.support.databases import same_sqlite_tables
from tests.support.site import ids, local_source, wait_for


def read_through(site, source, name, afn):
    site.tail(source, "--name", name, "--until", afn)


def cached_files(site, shop, count, sources=("shop",), **settings):
    site.launch(shop, **settings)
    for source in sources:
        site.wait_until_cached(source)
    orders.fill_files(site, shop, count)
    orders.insert(shop, count + 1)
    for source in sources:
        site.wait_until_cached(source)


def test_file_goes_when_enough_clients_and_all_named_readers_are_past(site, shop):
    cached_files(site, shop, 3, cache="remove_after_reads = 2")
    read_through(site, "shop", "slow", 1)
    site.tail("shop")
    assert site.afns() == [1, 2, 3, 4], "one named reader is not two, and unnamed ones do not count"
    read_through(site, "shop", "quick", 3)
    read_through(site, "shop", "third", 3)
    assert site.afns() == [2, 3, 4]
    assert "reader slow" in site.run("dbenterprise", "status")
    assert {r["name"]: r["holds_from_afn"] for r in site.source_status("shop")["readers"]}["slow"] == 2
    assert "removed 2 audit files" in site.run("dbenterprise", "forget", "shop", "slow")
    assert site.afns() == [4]
    assert "no reader named slow" in site.fail(1, "dbenterprise", "forget", "shop", "slow")


def test_keep_removes_old_files_but_not_from_under_a_named_reader(site, shop):
    site.launch(shop, host='keep = "1s"', cache='keep = "1s"')
    site.wait_until_cached()
    site.tail("shop", "--name", "reader")
    orders.fill_files(site, shop, 3)
    orders.insert(shop, 4)
    wait_for(lambda: site.afns(kind="audit") == [4])
    assert site.afns() == [1, 2, 3, 4]
    read_through(site, "shop", "reader", 2)
    wait_for(lambda: site.afns() == [3, 4])


def test_host_keeps_what_a_stopped_cache_needs(site, shop):
    site.launch(shop, host="remove_after_reads = 1", cache='start = "manual"')
    orders.fill_files(site, shop, 3)
    site.run("dbenterprise", "cache", "shop", "1")
    assert site.afns(kind="audit") == [2, 3, 4]
    assert "is held for reader" in site.fail(1, "dbserver", "remove", "shop", "3")
    assert "holds audit files 2 to 4" in site.run("dbserver", "info", "shop")


def test_clients_of_local_sources_count_towards_the_base(site, shop):
    sources = local_source("west", orders.WEST, cache="remove_after_reads = 1") + local_source("east", cache=None)
    cached_files(site, shop, 3, ("shop", "west"), cache="remove_after_reads = 2", more=sources)
    read_through(site, "east", "a", 2)
    read_through(site, "west", "a", 3)
    wait_for(lambda: site.afns() == [3, 4])
    assert site.afns("west") == [4]


def test_local_cache_holds_base_files_as_a_reader_does(site, postgres_shop):
    site.launch(postgres_shop, cache="remove_after_reads = 1", more=local_source("west", orders.WEST))
    site.wait_until_cached("west")
    postgres_shop.execute("ALTER TABLE orders RENAME region TO area")
    wait_for(lambda: site.source_status("west")["state"] == "fault")
    site.close_file()
    orders.insert(postgres_shop, 1)
    site.tail("shop", "--name", "a")
    assert site.afns()[0] == 1
    assert "reader [cache of west]" in site.run("dbenterprise", "status")
    site.configure(postgres_shop, cache="remove_after_reads = 1")
    wait_for(lambda: len(site.afns()) == 1)


def test_max_size_overrules_a_reader_which_is_told_and_a_sync_clones_again(site, shop):
    site.launch(shop, host="remove_after_reads = 1", cache='max_size = "1KiB"')
    site.wait_until_cached()
    site.sync("shop")
    orders.fill_files(site, shop, 8)
    wait_for(lambda: site.afns()[0] > 2 and site.afns(kind="audit")[0] > 2)
    assert "max_size removes" in site.logs()
    assert "audit file 1 is no longer kept" in site.fail(1, "dbclient", "tail", "shop", "--from", "1:1:0", "--once")
    result = site.attempt("dbclient", "sync", "shop", "--to", "sqlite:shop-replica.db", "--once")
    assert result.returncode == 0 and "no longer kept" in result.stderr and "cloned 8 rows" in result.stdout
    same_sqlite_tables(shop, site.folder / "shop-replica.db")
    assert ids(site.tail("shop"))[-1] == 8
