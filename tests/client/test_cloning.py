import contextlib
import os
import pty
import signal
import subprocess

from tests.support import orders
from tests.support.databases import Sqlite, same_rows, writing
from tests.support.replicas import same_table
from tests.support.site import local_source, wait_for

WEST = local_source("west", orders.WEST)
BIG = "CREATE TABLE big (id int PRIMARY KEY, v text); INSERT INTO big SELECT i, md5(i::text) FROM generate_series(1, {}) i; ANALYZE"


def extracts(site):
    return site.source_status("shop")["extracts"]


def staged_tables(replica):
    names = "SELECT name FROM sqlite_schema" if isinstance(replica, Sqlite) else "SELECT tablename FROM pg_tables"
    return [
        name for (name,) in replica.rows(names) if name.startswith("_dbenterprise_staged_") and "autoindex" not in name
    ]


def test_database_is_read_once_until_replaying_costs_more(site, postgres_shop):
    orders.insert(postgres_shop, 1)
    site.launch(postgres_shop, more=WEST)
    site.sync("shop")
    first = extracts(site)
    orders.insert(postgres_shop, 2)
    assert [line["type"] for line in site.tail("west", start="clone")] == ["extract", "create"]
    assert extracts(site) == first
    postgres_shop.execute("INSERT INTO orders SELECT i, 3, 0, md5(i::text) FROM generate_series(3, 90000) i")
    site.wait_until_cached()
    assert {line["type"] for line in site.tail("west", start="clone")} == {"extract"}
    assert extracts(site)[-1] != first[0]


def test_extract_is_taken_again_when_its_audit_is_gone_or_it_is_damaged(site, shop):
    site.launch(shop, host="remove_after_reads = 1", cache="remove_after_reads = 1")
    site.tail("shop", start="clone")
    orders.fill_files(site, shop, 1)
    orders.insert(shop, 2)
    site.wait_until_cached()
    site.tail("shop", "--name", "reader")
    assert [line["type"] for line in site.tail("shop", start="clone")] == ["extract", "extract"]
    (file,) = site.trail().glob("*.extract")
    file.write_bytes(file.read_bytes().replace(b"hidden", b"hiddem"))
    same_table(shop, Sqlite(site.sync("shop")))


def test_tables_are_extracted_in_parallel_with_progress(site, postgres):
    postgres.execute(BIG.format(300000), "CREATE TABLE other AS TABLE big; ANALYZE")
    site.launch(postgres)
    screen, terminal = pty.openpty()
    subprocess.run(
        site.command(["dbclient", "sync", "shop", "--to", "sqlite:r.db", "--once"]),
        cwd=site.folder,
        stderr=terminal,
        check=True,
    )
    assert any(
        b"[#" in line and b"; big " in line and b"; other " in line for line in os.read(screen, 65536).split(b"\r")
    )


def test_interrupted_clone_keeps_its_finished_tables(site, postgres_shop, replica):
    postgres_shop.execute("CREATE TABLE log (n int); INSERT INTO log VALUES (0)", BIG.format(400000))
    site.launch(postgres_shop, cache=None)
    client = site.start("dbclient", "sync", "shop", "--to", replica.url)

    def log_is_staged():
        with contextlib.suppress(Exception):
            return any(replica.rows(f"SELECT * FROM {table} LIMIT 1") == [(0,)] for table in staged_tables(replica))

    wait_for(log_is_staged)
    client.kill()
    postgres_shop.execute("INSERT INTO log VALUES (1); UPDATE big SET v = 'new' WHERE id = 1")
    assert "from before" in site.sync_to(replica)
    for table in ("log", "big"):
        same_table(postgres_shop, replica, table)
    assert staged_tables(replica) == []


def test_one_table_is_cloned_again_while_the_others_keep_tracking(site, postgres_shop, replica):
    postgres_shop.execute("CREATE TABLE log (n int); INSERT INTO log VALUES (0)")
    site.launch(postgres_shop, cache=None)
    site.sync_to(replica)
    replica.execute("UPDATE log SET n = 9")
    with contextlib.closing(postgres_shop.connect()) as blocker:
        # A snapshot waits for this transaction.
        blocker.cursor().execute("BEGIN; INSERT INTO log VALUES (1)")
        client = site.start("dbclient", "sync", "shop", "--to", replica.url, "--clone-table", "LOG")
        postgres_shop.execute("INSERT INTO orders VALUES (1); INSERT INTO log VALUES (2)")
        wait_for(lambda: replica.rows("SELECT id FROM orders") == [(1,)])
        assert replica.rows("SELECT n FROM log") == [(9,)], "the old rows stay until the new are whole"
        blocker.cursor().execute("COMMIT")
    wait_for(lambda: "cloned 3 rows in 1 table" in client.out.read_text())
    client.process.send_signal(signal.SIGTERM)
    assert client.wait() == 0
    same_table(postgres_shop, replica, "log")


def test_changed_filter_clones_only_what_it_changes(site, shop, replica):
    shop.execute("CREATE TABLE log (n integer); CREATE TABLE gone (n integer); INSERT INTO log VALUES (1)")
    site.launch(shop, more=local_source("part", "SELECT * FROM orders", "SELECT * FROM gone"))
    site.sync_to(replica, source="part")
    with writing(shop, orders.churn) as wait_for_writes:
        wait_for_writes()
        site.configure(shop, more=local_source("part", "SELECT * FROM orders", "SELECT * FROM log"))
        assert "cloned 1 row in 1 table" in site.sync_to(replica, source="part")
        site.configure(shop, more=local_source("part", orders.WEST, "SELECT * FROM log"))
        site.sync_to(replica, source="part")
        wait_for_writes()
    site.sync_to(replica, source="part")
    same_table(shop, replica, "log")
    same_rows(shop.rows(orders.WEST), replica.rows("SELECT * FROM orders"))
    replica.execute("CREATE TABLE gone (n integer)")


def test_dropped_table_is_kept_and_reported(site, any_shop, replica):
    orders.insert(any_shop, 1)
    site.launch(any_shop)
    site.sync_to(replica)
    any_shop.execute("DROP TABLE orders")
    assert "orders was dropped" in site.attempt("dbclient", "sync", "shop", "--to", replica.url, "--once").stderr
    site.sync_to(replica, "--clone")
    assert replica.rows("SELECT id FROM orders") == [(1,)]


def test_table_that_the_sync_did_not_create_needs_take_over(site, shop, replica):
    orders.insert(shop, 1)
    site.launch(shop)
    replica.execute("CREATE TABLE orders (id integer PRIMARY KEY, region integer); INSERT INTO orders VALUES (7, 7)")
    assert "did not create" in site.fail(1, "dbclient", "sync", "shop", "--to", replica.url, "--once")
    assert replica.rows("SELECT * FROM orders") == [(7, 7)]
    assert site.source_status("shop")["readers"] == []
    site.sync_to(replica, "--take-over")
    orders.insert(shop, 2)
    site.sync_to(replica)
    same_table(shop, replica)


def test_clone_is_never_from_after_until(site, postgres_shop):
    site.launch(postgres_shop)
    orders.insert(postgres_shop, 1)
    ((then,),) = postgres_shop.rows("SELECT clock_timestamp()")
    orders.insert(postgres_shop, 2)
    assert "no extract at or before" in site.fail(
        1, "dbclient", "sync", "shop", "--to", "sqlite:r.db", "--until", then.isoformat()
    )


def test_sync_cut_off_at_the_end_of_a_stuck_cache_clones_again(site, shop):
    site.launch(shop, host='max_size = "1"', cache='start = "manual"')
    orders.insert(shop, 1)
    site.run("dbenterprise", "cache", "shop")
    site.sync("shop")
    for key in (2, 3):
        orders.insert(shop, key)
        site.close_file()
    wait_for(lambda: site.afns(kind="audit") == [3])
    assert "remove" in site.fail(1, "dbenterprise", "check")
    same_table(shop, Sqlite(site.sync("shop")))
