import shutil
import subprocess
from pathlib import Path

from tests.support.databases import Sqlite, same_rows, same_sqlite_tables, writing
from tests.support.site import local_source, wait_for, wait_to_grow

BANK = (
    "CREATE TABLE accounts (id integer PRIMARY KEY, balance integer); CREATE TABLE ledger (amount integer);"
    + "".join(f"INSERT INTO accounts VALUES ({key}, 0);" for key in range(10))
)


def transfer(n):
    return (
        f"BEGIN; UPDATE accounts SET balance = balance - 1 WHERE id = {n % 10}; INSERT INTO ledger VALUES (1);"
        f"UPDATE accounts SET balance = balance + 1 WHERE id = {n * n % 7}; COMMIT"
    )


def kill_everything_once(site, director, sources, wait_for_writes):
    """Leaves a director running, and no client."""
    start = lambda source: site.start("dbclient", "sync", source, "--to", f"sqlite:{source}-replica.db")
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

        def balanced_after_writes():
            wait_for_writes()
            assert replica.rows("SELECT sum(balance) FROM accounts") == [(0,)]

        kill_everything_once(site, director, ["shop"], balanced_after_writes)
    site.sync("shop")
    for table in ("accounts", "ledger"):
        same_rows(any_shop.rows(f"SELECT * FROM {table}"), replica.rows(f"SELECT * FROM {table}"))


def test_pgbench_to_filtered_replicas_through_kills(site, postgres):
    pgbench = postgres.server.bin / "pgbench"
    subprocess.run([pgbench, "-iq", "-s1", postgres.url], check=True, capture_output=True)
    selects = {
        "credit": [
            "SELECT aid, abalance FROM pgbench_accounts WHERE abalance > 0",
            "SELECT tid, tbalance FROM pgbench_tellers",
        ],
        "history": ["SELECT tid, aid, delta FROM pgbench_history WHERE delta & 1 = 1"],
    }
    director = site.launch(
        postgres,
        more=local_source("credit", *selects["credit"]) + local_source("history", *selects["history"], cache=None),
    )
    count = lambda: postgres.rows("SELECT count(*) FROM pgbench_history")[0][0]
    with subprocess.Popen([pgbench, "-c2", "-T150", "-R500", postgres.url], stderr=subprocess.DEVNULL) as load:
        try:
            kill_everything_once(site, director, list(selects), lambda: wait_to_grow(count, 50))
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
    newest = lambda: postgres.rows("SELECT coalesce(max(id), 0) FROM orders")[0][0]
    command = [postgres.server.bin / "psql", "-qX", "-f", workloads / "orders-load.sql", postgres.url]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as load:
        progress = lambda: wait_to_grow(newest, 5000, unless=lambda: load.poll() is not None)
        kill_everything_once(site, director, ["west", "loose"], progress)
    assert site.run("dbclient", "tail", "shop", "--from", "earliest", "--once", "--format", "count") == "1000000\n"
    for source in ("west", "loose"):
        same_rows(
            postgres.rows(select.replace("amount", "amount::text")),
            Sqlite(site.sync(source)).rows("SELECT * FROM orders"),
        )
