import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support import orders
from tests.support.databases import Sqlite, same_rows, same_sqlite_tables, writing
from tests.support.site import local_source, wait_for

BANK = "CREATE TABLE accounts (id integer PRIMARY KEY, balance integer); CREATE TABLE ledger (amount integer);" + "".join(
    f"INSERT INTO accounts VALUES ({key}, 0);" for key in range(10)
)


def transfer(n):
    return (
        f"BEGIN; UPDATE accounts SET balance = balance - 1 WHERE id = {n % 10}; INSERT INTO ledger VALUES (1);"
        f"UPDATE accounts SET balance = balance + 1 WHERE id = {n * n % 7}; COMMIT"
    )


def kill_everything_once(site, director, sources, wait_for_writes):
    """Leaves a director running, and no client."""
    start = lambda source: site.start("dbclient", "sync", source, "--to", f"sqlite:{source}-replica.db")  # noqa: E731
    clients = [start(source) for source in sources]
    wait_for(lambda: all("cloned" in client.out.read_text() for client in clients))
    for role in ("host", "cache-shop", "worker-1", "worker-2"):
        wait_for_writes()
        site.kill_role(role)
    wait_for_writes()
    director.kill()
    site.start_director()
    for _ in range(2):
        wait_for_writes()
        assert all(client.running() for client in clients)
        for client in clients:
            client.kill()
        clients = [start(source) for source in sources]
    for client in clients:
        client.kill()


def test_clone_under_writes_then_exactly_once_through_kills(site, any_shop):
    any_shop.execute(BANK)
    director = site.launch(any_shop)
    replica = Sqlite(site.folder / "shop-replica.db")
    with writing(any_shop, transfer) as wait_for_writes:
        wait_for_writes()
        site.sync("shop")

        def balanced_after_writes():
            wait_for_writes()
            assert replica.rows("SELECT sum(balance) FROM accounts") == [(0,)]

        site.run("dbclient", "sync", "shop", "--to", replica.url, "--once", "--clone")
        replica.execute("DELETE FROM _dbenterprise_position")
        kill_everything_once(site, director, ["shop"], balanced_after_writes)
    site.sync("shop")
    for table in ("accounts", "ledger"):
        same_rows(any_shop.rows(f"SELECT * FROM {table}"), replica.rows(f"SELECT * FROM {table}"))


def test_pgbench_to_filtered_replicas_through_kills(site, postgres):
    pgbench = postgres.server.bin / "pgbench"
    subprocess.run([pgbench, "-iq", "-s1", postgres.url], check=True, capture_output=True)
    selects = {
        "credit": ["SELECT aid, abalance FROM pgbench_accounts WHERE abalance > 0", "SELECT tid, tbalance FROM pgbench_tellers"],
        "history": ["SELECT tid, aid, delta FROM pgbench_history WHERE delta & 1 = 1"],
    }
    director = site.launch(postgres, more=local_source("credit", *selects["credit"]) + local_source("history", *selects["history"], cache=None))
    count = lambda: postgres.rows("SELECT count(*) FROM pgbench_history")[0][0]  # noqa: E731
    with subprocess.Popen([pgbench, "-c2", "-T150", "-R500", postgres.url], stderr=subprocess.DEVNULL) as load:
        try:
            kill_everything_once(site, director, list(selects), lambda: wait_for(lambda goal=count() + 50: count() > goal))
        finally:
            load.terminate()
    wait_for(lambda: not postgres.rows("SELECT 1 FROM pg_stat_activity WHERE application_name = 'pgbench'"))
    for source, queries in selects.items():
        for query in queries:
            same_rows(postgres.rows(query), Sqlite(site.sync(source)).rows(query.split(" WHERE ")[0]))


def test_chinook_to_filtered_replicas_through_kills(site, sqlite, public_data):
    shutil.copyfile(public_data / "chinook" / "Chinook_Sqlite.sqlite", sqlite.file)
    selects = [
        "SELECT InvoiceId, BillingCity, Total FROM Invoice WHERE BillingCountry IN ('Brazil', 'Germany') AND Total > 3.96",
        "SELECT * FROM Track WHERE Milliseconds BETWEEN 200000 AND 300000 AND Composer IS NOT NULL",
        "SELECT * FROM PlaylistTrack WHERE PlaylistId <> 1",
    ]
    director = site.launch(sqlite, more=local_source("slice", *selects))

    def trade(n):
        return (
            f"BEGIN; UPDATE Invoice SET Total = Total + 1, BillingCity = 'São Paulo' WHERE InvoiceId = {n % 412};"
            f"UPDATE Track SET Milliseconds = Milliseconds + 60000 WHERE TrackId = {n}; DELETE FROM PlaylistTrack WHERE TrackId = {n}; COMMIT"
        )

    with writing(sqlite, trade) as wait_for_writes:
        kill_everything_once(site, director, ["shop", "slice"], wait_for_writes)
    same_sqlite_tables(sqlite, site.sync("shop"))
    for query in selects:
        table = query.split(" FROM ")[1].split()[0]
        same_rows(sqlite.rows(query), Sqlite(site.sync("slice")).rows(f"SELECT * FROM {table}"))


def test_orders_workload_to_filtered_replicas_through_kills(site, postgres, public_data):
    workloads = Path(public_data).parent / "workloads"
    postgres.psql("-f", workloads / "orders-schema.sql")
    select = "SELECT id, region, amount, note FROM orders WHERE region = 3 AND entitlements & 4 <> 0"
    director = site.launch(postgres, more=local_source("west", select) + local_source("loose", select, cache=None))
    newest = lambda: postgres.rows("SELECT coalesce(max(id), 0) FROM orders")[0][0]  # noqa: E731
    command = [postgres.server.bin / "psql", "-qX", "-f", workloads / "orders-load.sql", postgres.url]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as load:
        progress = lambda: wait_for(lambda goal=newest() + 5000: newest() > goal or load.poll() is not None)  # noqa: E731
        kill_everything_once(site, director, ["west", "loose"], progress)
    assert site.run("dbclient", "tail", "shop", "--from", "earliest", "--once", "--format", "count") == "1000000\n"
    for source in ("west", "loose"):
        same_rows(postgres.rows(select.replace("amount", "amount::text")), Sqlite(site.sync(source)).rows("SELECT * FROM orders"))


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE orders SET id = 9 WHERE id = 1",
        "BEGIN; UPDATE orders SET id = 4 WHERE id = 3; UPDATE orders SET id = 3 WHERE id = 2; UPDATE orders SET id = 2 WHERE id = 1; COMMIT",
    ],
)
def test_key_changes(site, any_shop, change):
    orders.insert(any_shop, 1, 2, 3)
    site.launch(any_shop)
    site.sync("shop")
    any_shop.execute(change)
    same_rows(any_shop.rows("SELECT * FROM orders"), Sqlite(site.sync("shop")).rows("SELECT * FROM orders"))


def test_keys_that_collide_for_a_moment(site, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'b')")
    site.launch(postgres)
    site.sync("shop")
    postgres.execute("UPDATE t SET id = id + 1")
    same_rows(postgres.rows("SELECT * FROM t"), Sqlite(site.sync("shop")).rows("SELECT * FROM t"))


def test_table_that_the_sync_did_not_create_is_left_alone(site, shop):
    site.launch(shop)
    theirs = Sqlite(site.folder / "theirs.db")
    theirs.execute("CREATE TABLE Orders (mine); INSERT INTO Orders VALUES (1)")
    assert "did not create" in site.fail(1, "dbclient", "sync", "shop", "--to", theirs.url, "--once")
    assert theirs.rows("SELECT * FROM Orders") == [(1,)]


def test_rejected_row_stops_the_client_and_is_not_skipped(site, shop):
    site.launch(shop)
    replica = Sqlite(site.sync("shop"))
    replica.execute("CREATE TRIGGER no BEFORE INSERT ON orders WHEN NEW.id = 2 BEGIN SELECT raise(ABORT, 'not that one'); END")
    orders.insert(shop, 1, 2, 3)
    message = site.fail(1, "dbclient", "sync", "shop", "--to", replica.url, "--once")
    assert "to orders, id = 2" in message and "not that one" in message
    replica.execute("DROP TRIGGER no")
    same_sqlite_tables(shop, site.sync("shop"))


def test_second_sync_to_one_target_repeats_nothing(site, sqlite):
    sqlite.execute("CREATE TABLE log (n)")
    site.launch(sqlite)
    replica = site.sync("shop")
    clients = [site.start("dbclient", "sync", "shop", "--to", f"sqlite:{replica}") for _ in range(2)]
    wait_for(lambda: len(site.served_from("shop")) == 2)
    sqlite.execute("INSERT INTO log VALUES (1)")
    (loser,) = wait_for(lambda: [client for client in clients if not client.running()])
    assert "another sync" in loser.err.read_text()
    assert Sqlite(replica).rows("SELECT * FROM log") == [(1,)]
