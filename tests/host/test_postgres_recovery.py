"""Backlogs, kills and restores."""

import contextlib
import shutil

import pytest

from tests.support import orders
from tests.support.databases import PostgresServer, Sqlite
from tests.support.replicas import same_table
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


def back_up(server):
    server.stop("fast")
    shutil.copytree(server.folder / "data", server.folder / "backup")
    server.start()


def restore(server):
    server.stop("fast")
    shutil.rmtree(server.folder / "data")
    (server.folder / "backup").rename(server.folder / "data")
    for path in [server.folder / "data", *(server.folder / "data").rglob("*")] if server.user else []:
        shutil.chown(path, server.user)
    server.start()


@pytest.mark.parametrize("rows_since, ends_in_reload", [(1, False), (5000, False), (9000, True)])
def test_database_restored_to_an_earlier_time_stops_capture(site, rows_since, ends_in_reload):
    with contextlib.closing(PostgresServer()) as server:
        postgres = server.create_database()
        postgres.execute(orders.SCHEMA)
        site.launch(postgres).stop()
        back_up(server)
        site.start_director()
        orders.insert(postgres, *range(1000))
        if ends_in_reload:
            postgres.execute("ALTER TABLE orders ADD COLUMN note int DEFAULT 1")
        site.sync("shop")
        site.run("dbenterprise", "quit")
        restore(server)
        orders.insert(postgres, *range(rows_since))
        site.start_director()
        assert "dbserver reset shop" in site.fail(
            1, "dbclient", "sync", "shop", "--to", "sqlite:shop-replica.db", "--once"
        )

        site.run("dbserver", "reset", "shop")
        wait_for(lambda: site.attempt("dbclient", "tail", "shop", "--once").returncode == 0)
        same_table(postgres, Sqlite(site.sync("shop", "--clone")))


def test_restore_to_a_time_after_the_last_update_skips_nothing(site):
    with contextlib.closing(PostgresServer()) as server:
        postgres = server.create_database()
        postgres.execute(orders.SCHEMA)
        site.launch(postgres)
        orders.insert(postgres, 1)
        site.wait_until_cached()
        site.run("dbenterprise", "quit")
        back_up(server)
        elsewhere = "CREATE TABLE other AS SELECT generate_series(1, {})"
        server.admin.execute(elsewhere.format(100_000))
        site.start_director()
        site.wait_until_cached()
        site.run("dbenterprise", "quit")
        restore(server)
        orders.insert(postgres, 2)
        server.admin.execute(elsewhere.format(200_000))
        site.start_director()
        assert ids(site.tail("shop")) == [1, 2]


def test_status_and_health_show_the_log_that_is_held_back(site, postgres_shop):
    site.launch(postgres_shop, host='held_log_alarm = "1GiB"')
    wait_for(lambda: site.is_healthy() and site.is_healthy(site.host_port))
    site.run("dbenterprise", "quit")
    orders.insert(postgres_shop, *range(20_000))
    assert site.source_status("shop", "host_sources")["held_log_bytes"] > 2 << 20
    assert "holds back" in site.run("dbenterprise", "status")
    site.configure(postgres_shop, host='held_log_alarm = "1"')
    site.start_director()
    wait_for(lambda: not site.is_healthy() and not site.is_healthy(site.host_port))
    assert "held_log_alarm" in site.source_status("shop", "host_sources")["fault"]


@pytest.mark.parametrize(
    ("narrow", "widen"),
    [
        ("SET (publish = 'update')", "SET (publish = 'insert, update, delete, truncate')"),
        ("SET (publish_via_partition_root)", "SET (publish_via_partition_root = false)"),
        ("SET TABLE orders WHERE (id < 0)", "SET TABLE orders"),
        ("SET TABLE orders (id)", "SET TABLE orders"),
    ],
)
def test_publication_that_leaves_updates_out_stops_capture_and_its_repair_reloads(site, postgres_shop, narrow, widen):
    site.launch(postgres_shop)
    replica = Sqlite(site.sync("shop"))
    ((publication,),) = postgres_shop.rows("SELECT pubname FROM pg_publication")
    alter = f"ALTER PUBLICATION {publication} "
    postgres_shop.execute(f"{alter}{narrow}; INSERT INTO orders VALUES (1, 3); {alter}{widen}")
    site.sync("shop")
    same_table(postgres_shop, replica)

    postgres_shop.execute(alter + narrow)
    assert "dbserver reset shop" in site.fail(1, "dbclient", "tail", "shop", "--once")
    orders.insert(postgres_shop, 2)
    postgres_shop.execute(alter + widen)
    site.sync("shop")
    same_table(postgres_shop, replica)


def test_check_counts_a_lost_slot_once(site, postgres_shop):
    site.launch(postgres_shop).stop()
    mine = "FROM pg_replication_slots WHERE database = current_database()"
    wait_for(lambda: postgres_shop.rows(f"SELECT active {mine}") == [(False,)])
    postgres_shop.execute(f"SELECT pg_drop_replication_slot(slot_name) {mine}")
    site.start_director()
    wait_for(lambda: site.source_status("shop", "host_sources")["state"] == "fault")
    report = site.fail(1, "dbenterprise", "check")
    assert "dbserver reset shop" in report and "found 1 problem" in report


def test_publication_that_was_renamed_for_a_while_loses_nothing_silently(site, postgres_shop):
    site.launch(postgres_shop)
    replica = Sqlite(site.sync("shop"))
    ((name,),) = postgres_shop.rows("SELECT pubname FROM pg_publication")
    postgres_shop.execute(
        f"ALTER PUBLICATION {name} RENAME TO other; INSERT INTO orders VALUES (1, 3); "
        f"ALTER PUBLICATION other RENAME TO {name}"
    )
    # From version 18 on, the server skips such updates instead of failing.
    if int(postgres_shop.rows("SHOW server_version_num")[0][0]) >= 180000:
        site.sync("shop")
        same_table(postgres_shop, replica)
    else:
        assert "dbserver reset shop" in site.fail(1, "dbclient", "sync", "shop", "--to", replica.url, "--once")
