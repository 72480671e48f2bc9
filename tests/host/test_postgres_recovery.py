"""Backlogs, kills and restores."""

import contextlib
import shutil

import pytest

from tests.support import orders
from tests.support.databases import PostgresServer
from tests.support.site import ids, wait_for


@pytest.mark.parametrize("slots", [2, 10])
def test_backlog_arrives_once_and_in_order_with_or_without_a_spare_slot(site, slots):
    with contextlib.closing(PostgresServer(["fsync=off", f"max_replication_slots={slots}"])) as server:
        postgres = server.create_database()
        postgres.execute(orders.SCHEMA)
        site.launch(postgres).stop()
        with contextlib.closing(postgres.connect()) as slow:
            slow.cursor().execute("BEGIN; INSERT INTO orders VALUES (-1)")
            postgres.execute(
                "DO $$ BEGIN FOR n IN 1..12000 LOOP INSERT INTO orders VALUES (n, 0, 0, repeat('x', 1000)); COMMIT; END LOOP; END $$"
            )
            slow.cursor().execute("INSERT INTO orders VALUES (-2); COMMIT")
        site.start_director()
        assert ids(site.tail("shop")) == [*range(1, 12001), -1, -2]
        wait_for(lambda: len(postgres.rows("SELECT FROM pg_replication_slots")) == 1, "the copy of the slot to go")


def test_kill_in_the_middle_of_rows_loaded_by_one_copy(site, postgres_shop):
    site.launch(postgres_shop)
    site.sync("shop")
    audit = site.trail(kind="audit")
    rows = site.folder / "rows"
    rows.write_text("".join(f"{n}\t0\t0\t{n * 7919:x}\n" for n in range(300_000)))
    postgres_shop.psql("-c", f"\\copy orders FROM '{rows}'")
    wait_for(lambda: sum(file.stat().st_size for file in audit.glob("*.audit")) > 50_000)
    site.kill_role("host")
    assert site.run("dbclient", "tail", "shop", "--from", "earliest", "--once", "--format", "count") == "300000\n"


def test_value_of_200_megabytes(site, postgres_shop, postgres_replica):
    site.launch(postgres_shop)
    site.sync_to(postgres_replica)
    postgres_shop.execute("INSERT INTO orders VALUES (1, 1, 1, repeat('0123456789', 20000000))")
    site.sync_to(postgres_replica)
    digest = "SELECT length(secret), md5(secret) FROM orders"
    assert postgres_replica.rows(digest) == postgres_shop.rows(digest)


@pytest.mark.parametrize("rows_since", [1, 5000])
def test_database_restored_to_an_earlier_time_stops_capture(site, rows_since):
    with contextlib.closing(PostgresServer()) as server:
        postgres = server.create_database()
        postgres.execute(orders.SCHEMA)
        site.launch(postgres).stop()
        server.stop("fast")
        shutil.copytree(server.folder / "data", server.folder / "backup")
        server.start()
        site.start_director()
        orders.insert(postgres, *range(1000))
        site.sync("shop")
        site.run("dbenterprise", "quit")
        server.stop("fast")
        shutil.rmtree(server.folder / "data")
        (server.folder / "backup").rename(server.folder / "data")
        for path in [server.folder / "data", *(server.folder / "data").rglob("*")] if server.user else []:
            shutil.chown(path, server.user)
        server.start()
        orders.insert(postgres, *range(rows_since))
        site.start_director()
        assert "dbserver release shop" in site.fail(
            1, "dbclient", "sync", "shop", "--to", "sqlite:shop-replica.db", "--once"
        )
