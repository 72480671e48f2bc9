"""What a wrong flag, URL or table must not cost."""

import pytest

from tests.support import orders
from tests.support.databases import Sqlite
from tests.support.site import local_source, wait_for


def sync(url, *words, source="shop"):
    return "dbclient", "sync", source, "--to", url, "--once", *words


def test_source_database_is_never_taken_over(site, any_shop):
    orders.insert(any_shop, 1, region=4)
    site.configure(any_shop, more=local_source("west", orders.WEST))
    assert "prepared" in site.fail(2, "dbclient", "snapshot", "west", "--to", any_shop.url, "--take-over")
    site.run("dbserver", "prepare", "shop")
    site.start_director()
    assert "own database" in site.fail(2, *sync(any_shop.url, "--take-over", source="west"))
    assert any_shop.rows("SELECT id FROM orders") == [(1,)]


@pytest.mark.parametrize("flag", ["--history", "--audit-columns"])
def test_forgotten_flag_changes_nothing(site, shop, tmp_path, flag):
    orders.insert(shop, 1)
    site.launch(shop)
    replica = Sqlite(tmp_path / "replica.db")
    site.sync_to(replica, flag)
    assert f"with {flag}" in site.fail(2, *sync(replica.url))
    assert f"with {flag}" in site.fail(2, "dbclient", "snapshot", "shop", "--to", replica.url)
    assert replica.rows("SELECT _update_type FROM orders") == [("extract",)]


def test_audit_columns_go_with_a_new_clone(site, shop, replica):
    orders.insert(shop, 1)
    site.launch(shop)
    site.sync_to(replica, "--audit-columns")
    site.sync_to(replica, "--clone")
    assert replica.rows("SELECT * FROM orders") == shop.rows("SELECT * FROM orders")


@pytest.mark.parametrize("narrow", ["int", "numeric(20,0)", "real"])
def test_table_that_would_round_is_not_taken_over(site, postgres, replica, narrow):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 2.50)")
    replica.execute(f"CREATE TABLE t (id bigint PRIMARY KEY, n {narrow}); INSERT INTO t VALUES (7, 7)")
    site.launch(postgres)
    assert "could change its values" in site.fail(1, *sync(replica.url, "--take-over"))
    assert replica.rows("SELECT id FROM t") == [(7,)]


def test_index_outlasts_a_rename_that_comes_with_a_reload(site, postgres_shop, postgres_replica):
    orders.insert(postgres_shop, 1)
    site.launch(postgres_shop)
    site.sync_to(postgres_replica)
    postgres_replica.execute("CREATE INDEX mine ON orders (region)")
    postgres_shop.execute("ALTER TABLE orders RENAME region TO area; ALTER TABLE orders ADD extra int DEFAULT 1")
    site.sync_to(postgres_replica)
    assert postgres_replica.rows("SELECT pg_get_indexdef('mine'::regclass, 1, true)") == [("area",)]
    assert postgres_replica.rows("SELECT * FROM orders") == postgres_shop.rows("SELECT * FROM orders")


def test_composite_gains_an_attribute(site, postgres, postgres_replica):
    postgres.execute(
        "CREATE TYPE pair AS (a int); CREATE TABLE t (id int PRIMARY KEY, p pair); INSERT INTO t VALUES (1, '(1)')"
    )
    site.launch(postgres)
    site.sync_to(postgres_replica)
    postgres.execute("ALTER TYPE pair ADD ATTRIBUTE b numeric(4,2)")
    site.sync_to(postgres_replica)
    postgres.execute("ALTER TYPE pair ADD ATTRIBUTE c text; UPDATE t SET p = '(1,2,x)'")
    site.sync_to(postgres_replica, "--clone-table", "t")
    assert postgres_replica.rows("SELECT p::text FROM t") == [("(1,2.00,x)",)]


def test_clone_from_behind_a_stale_cache_is_not_of_another_lineage(site, shop):
    orders.insert(shop, 1)
    site.launch(shop)
    replica = Sqlite(site.sync("shop"))
    site.run("dbenterprise", "pause")
    shop.execute('DELETE FROM orders; DELETE FROM "_dbenterprise_shop.log"')
    wait_for(lambda: site.attempt("dbserver", "reset", "shop").returncode == 0)
    client = site.start("dbclient", "sync", "shop", "--to", replica.url, "--clone-table", "orders")
    wait_for(lambda: not client.running() or "cloned" in client.out.read_text())
    assert replica.rows("SELECT id FROM orders") == [(1,)]
    assert client.wait() == 1 and "with --clone" in client.err.read_text()


def test_running_sync_does_not_follow_into_another_lineage(site, shop):
    orders.insert(shop, 1)
    director = site.launch(shop)
    replica = Sqlite(site.sync("shop"))
    client = site.start("dbclient", "sync", "shop", "--to", replica.url)
    wait_for(lambda: site.served_from("shop"))
    director.stop()
    site.run("dbserver", "release", "shop")
    shop.execute("DELETE FROM orders")
    site.run("dbserver", "prepare", "shop")
    site.start_director()
    assert client.wait() == 1
    assert replica.rows("SELECT id FROM orders") == [(1,)]
