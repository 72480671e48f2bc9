import contextlib
import json

import pytest

from tests.support import orders, replicas
from tests.support.databases import Postgres, PostgresServer, Sqlite
from tests.support.postgres_values import TEXT_ONLY_VALUES, VALUES
from tests.support.site import ids, local_source, wait_for

# Each change, and whether the table must be reloaded for it.
SCHEMA_CHANGES = {
    "column added": ("ALTER TABLE orders ADD extra text", False),
    "array column added": ("ALTER TABLE orders ADD extra int[]", False),
    "column dropped": ("ALTER TABLE orders DROP secret", False),
    "column renamed": ("ALTER TABLE orders RENAME secret TO note", False),
    "column with a default": ("ALTER TABLE orders ADD extra int DEFAULT 7", True),
    "rewrite to the same type": ("ALTER TABLE orders ALTER amount TYPE int USING amount * 2", True),
    "retyped": ("ALTER TABLE orders ALTER amount TYPE text USING 'x' || amount", True),
    "column replaced": ("ALTER TABLE orders DROP secret, ADD secret text", True),
    "key changed": ("ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (id, region)", True),
    "key away for a moment": (
        "ALTER TABLE orders DROP CONSTRAINT orders_pkey; UPDATE orders SET id = id + 10 * (id % 2) - 1; ALTER TABLE orders ADD PRIMARY KEY (id)",
        True,
    ),
    "identity reset": ("ALTER TABLE orders REPLICA IDENTITY DEFAULT; DELETE FROM orders WHERE id = 3", True),
    "dropped and made again": (f"DROP TABLE orders; {orders.SCHEMA}; INSERT INTO orders VALUES (9, 9, 9, '')", True),
}
GENERATED = (
    "CREATE TABLE t (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (id * 2) STORED); INSERT INTO t VALUES (1), (2)"
)


def same_table(postgres, replica_file, table="orders"):
    replicas.same_table(postgres, Sqlite(replica_file), table)


def types(lines):
    return [line["type"] for line in lines]


@pytest.mark.parametrize("values", [VALUES, VALUES + TEXT_ONLY_VALUES], ids=["binary", "text"])
def test_values_are_exact_whatever_the_settings(site, postgres, values):
    for setting in (
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Asia/Kathmandu'",
        "bytea_output = escape",
        "extra_float_digits = -3",
    ):
        postgres.server.admin.execute(f"ALTER DATABASE {postgres.name} SET {setting}")
    columns = ", ".join(f"c{i} {type_}" for i, (type_, _, _) in enumerate(values))
    postgres.execute(
        f"CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(6,2); CREATE TABLE t ({columns})"
    )
    site.launch(postgres)
    literals = ", ".join(f"$${literal}$$" for _, literal, _ in values)
    postgres.execute(f"INSERT INTO t VALUES ({literals}); INSERT INTO t DEFAULT VALUES")
    expected = [{f"c{i}": value for i, (_, _, value) in enumerate(values)}, {f"c{i}": None for i in range(len(values))}]
    for start in ("earliest", "clone"):
        assert json.dumps([line["after"] for line in site.tail("shop", start=start)]) == json.dumps(expected)


def test_other_encodings_arrive_as_utf8(site, postgres_server):
    postgres = postgres_server.create_database("ENCODING 'LATIN1' TEMPLATE template0")
    postgres.execute('CREATE TABLE "café" (id int PRIMARY KEY, "é" text)')
    site.launch(postgres)
    postgres.execute("INSERT INTO \"café\" VALUES (1, 'naïve')")
    for start in ("earliest", "clone"):
        (line,) = site.tail("shop", start=start)
        assert (line["dataset"], line["after"]) == ("café", {"id": 1, "é": "naïve"})


def test_missing_rights_are_named_as_statements_that_mend_them(site, postgres):
    role = f"plain_{postgres.name}"
    admin = postgres.as_superuser()
    admin.execute(
        f"CREATE ROLE {role} LOGIN PASSWORD 'sesame'; CREATE SCHEMA sales; CREATE TABLE sales.orders (id int)"
    )
    site.configure(Postgres(postgres.server, postgres.name, role))
    for expected in ("REPLICATION;", "OWNER TO"):
        message = site.fail(1, "dbserver", "prepare", "shop")
        assert expected in message
        admin.execute("\n".join(message.splitlines()[1:]))
    site.run("dbserver", "prepare", "shop")


def test_wrong_password_is_one_message_without_it(site, postgres_shop):
    postgres_shop.url = postgres_shop.url.replace("sesame", "wrong-one")
    site.configure(postgres_shop)
    message = site.fail(1, "dbserver", "prepare", "shop")
    assert "did not accept the password" in message and "wrong-one" not in message and message.count("\n") == 1


def test_release_undoes_prepare_and_dry_run_changes_nothing(site, postgres_shop):
    postgres_shop.execute(
        "CREATE TABLE by_index (k int NOT NULL); CREATE UNIQUE INDEX k ON by_index (k);"
        "ALTER TABLE by_index REPLICA IDENTITY USING INDEX k; CREATE TABLE full_already (); "
        "ALTER TABLE full_already REPLICA IDENTITY FULL"
    )
    state = (
        "SELECT relname::text, relreplident::text FROM pg_class WHERE oid >= 16384 UNION ALL "
        "SELECT pubname, '' FROM pg_publication UNION ALL "
        "SELECT slot_name, '' FROM pg_replication_slots WHERE database = current_database() ORDER BY 1"
    )
    before = postgres_shop.rows(state)
    site.configure(postgres_shop)
    assert 'ALTER TABLE ONLY "public"."orders" REPLICA IDENTITY FULL' in site.run(
        "dbserver", "prepare", "shop", "--dry-run"
    )
    assert postgres_shop.rows(state) == before
    site.run("dbserver", "prepare", "shop")
    assert postgres_shop.rows(state) != before
    site.run("dbserver", "release", "shop")
    assert postgres_shop.rows(state) == before


def test_table_in_a_publication_with_a_column_list_is_refused(site, postgres_shop):
    postgres_shop.execute("CREATE PUBLICATION theirs FOR TABLE orders (id, amount)")
    site.configure(postgres_shop)
    assert "makes its updates fail" in site.fail(1, "dbserver", "prepare", "shop")


def test_partition_under_a_column_list_is_refused(site, postgres):
    postgres.execute(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY HASH (id);"
        "CREATE TABLE part PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);"
        "CREATE PUBLICATION theirs FOR TABLE t (id) WITH (publish_via_partition_root)"
    )
    site.configure(postgres)
    assert "makes its updates fail" in site.fail(1, "dbserver", "prepare", "shop")


def test_generated_column_in_another_publication_leaves_the_table_writable(site, postgres):
    postgres.execute(GENERATED, "CREATE PUBLICATION theirs FOR TABLE t")
    site.configure(postgres)
    refused = "makes its updates fail" in site.attempt("dbserver", "prepare", "shop").stderr
    assert refused == (postgres.rows("SHOW server_version_num") >= [("180000",)])
    postgres.execute("UPDATE t SET id = id + 10")


def test_column_that_is_no_longer_generated_keeps_its_values(site, postgres, replica):
    postgres.execute(GENERATED)
    site.launch(postgres)
    site.sync_to(replica)
    postgres.execute("ALTER TABLE t ALTER twice DROP EXPRESSION; INSERT INTO t VALUES (3, 0)")
    site.sync_to(replica)
    replicas.same_table(postgres, replica, "t")


def test_backlog_past_the_limit_on_temporary_files(site, postgres_shop):
    postgres_shop.as_superuser().execute(f"ALTER DATABASE {postgres_shop.name} SET temp_file_limit = '64kB'")
    site.configure(postgres_shop)
    site.run("dbserver", "prepare", "shop")
    postgres_shop.execute("INSERT INTO orders SELECT n, 1, 1, repeat('x', 1000) FROM generate_series(1, 30000) n")
    orders.insert(postgres_shop, 0)
    site.start_director()
    assert site.run("dbclient", "tail", "shop", "--from", "earliest", "--once", "--format", "count") == "30001\n"


def test_tables_without_a_key_keep_taking_updates(site, postgres):
    postgres.execute("CREATE TABLE early (a int, b int)")
    site.launch(postgres)
    site.sync("shop")
    postgres.execute("CREATE TABLE late (a int, b int)")
    for _ in range(2):
        for table in ("early", "late"):
            postgres.execute(
                f"INSERT INTO {table} VALUES (1, NULL), (1, NULL), (2, 2); UPDATE {table} SET b = 3 WHERE a = 2;"
                f"DELETE FROM {table} WHERE ctid = (SELECT min(ctid) FROM {table} WHERE a = 1)"
            )
        replica = site.sync("shop")
        same_table(postgres, replica, "early")
        same_table(postgres, replica, "late")


def test_unchanged_large_value_is_kept_when_its_row_enters_a_filter(site, postgres_shop):
    site.launch(postgres_shop, more=local_source("west", "SELECT * FROM orders WHERE region = 3"))
    postgres_shop.execute(
        "INSERT INTO orders SELECT 1, 1, 1, string_agg(md5(i::text), '') FROM generate_series(1, 32768) i"
    )
    site.sync("west")
    postgres_shop.execute("UPDATE orders SET region = 3", "UPDATE orders SET amount = 2")
    same_table(postgres_shop, site.sync("west"))


@pytest.mark.parametrize("written_at_once", [False, True], ids=["quiet", "written"])
@pytest.mark.parametrize(("change", "reloads"), SCHEMA_CHANGES.values(), ids=SCHEMA_CHANGES)
def test_schema_change_reaches_the_replica(site, postgres_shop, postgres_replica, change, reloads, written_at_once):
    orders.insert(postgres_shop, 1, 2, 3)
    site.launch(postgres_shop)
    for script in (
        "SELECT",
        change + ("; INSERT INTO orders (id, region) VALUES (40, 4)" if written_at_once else ""),
        "UPDATE orders SET region = 5",
    ):
        postgres_shop.execute(script)
        same_table(postgres_shop, site.sync("shop"))
        site.sync_to(postgres_replica)
        replicas.same_table(postgres_shop, postgres_replica)
    assert ("purge" in types(site.tail("shop"))) == reloads


def test_old_audit_is_read_with_the_layout_of_its_time(site, postgres_shop):
    site.configure(postgres_shop)
    site.run("dbserver", "prepare", "shop")
    postgres_shop.execute(
        "INSERT INTO orders (id) VALUES (1)",
        "ALTER TABLE orders ADD extra inet; INSERT INTO orders (id, extra) VALUES (2, '::1')",
        "ALTER TABLE orders RENAME extra TO address; INSERT INTO orders (id, address) VALUES (3, '::2')",
    )
    site.start_director()
    created = [list(line["after"].items())[-1] for line in site.tail("shop") if line["type"] == "create"]
    assert created == [("secret", None), ("extra", "::1"), ("address", "::2")]


def test_renamed_enum_label_reaches_old_rows(site, postgres):
    postgres.execute("CREATE TYPE mood AS ENUM ('sad'); CREATE TABLE t (m mood); INSERT INTO t VALUES ('sad')")
    site.launch(postgres)
    site.sync("shop")
    postgres.execute("ALTER TYPE mood RENAME VALUE 'sad' TO 'glad'")
    same_table(postgres, site.sync("shop"), "t")


def test_partitions_appear_under_their_parent(site, postgres):
    postgres.execute(
        "CREATE TABLE t (id int, v text) PARTITION BY RANGE (id); CREATE TABLE other (id int);"
        "CREATE TABLE t0 PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE t1 (v text, id int);"
        "ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (10) TO (20)"
    )
    site.launch(postgres)
    site.sync("shop")
    for step in (
        "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (11, 'c'); UPDATE t SET id = 12 WHERE id = 1; INSERT INTO other VALUES (1)",
        "TRUNCATE t0",
        "CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (21, 'd'); UPDATE t SET v = 'e'",
        "ALTER TABLE t DETACH PARTITION t1",
        "ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (10) TO (20)",
        "TRUNCATE t, other; INSERT INTO t VALUES (3, 'f')",
    ):
        postgres.execute(step)
        replica = site.sync("shop")
        same_table(postgres, replica, "t")
        same_table(postgres, replica, "other")


def test_truncate_is_a_purge_and_no_reload(site, postgres_shop):
    site.launch(postgres_shop)
    postgres_shop.execute("TRUNCATE orders; INSERT INTO orders VALUES (1)")
    assert types(site.tail("shop")) == ["purge", "create"]


def test_transactions_come_in_commit_order(site, postgres_shop):
    site.launch(postgres_shop)
    with contextlib.closing(postgres_shop.connect()) as slow:
        slow.cursor().execute("BEGIN; INSERT INTO orders VALUES (1)")
        orders.insert(postgres_shop, 2)
        assert ids(site.tail("shop")) == [2]
        site.kill_role("host")
        slow.cursor().execute("INSERT INTO orders VALUES (3); COMMIT")
    assert ids(site.tail("shop")) == [2, 1, 3]


def test_once_includes_asynchronous_commits(site, postgres_shop):
    site.launch(postgres_shop)
    for key in range(5):
        postgres_shop.execute(f"SET synchronous_commit = off; INSERT INTO orders VALUES ({key})")
        assert ids(site.tail("shop")) == list(range(key + 1))


def test_capture_goes_on_while_a_clone_waits_for_a_long_transaction(site, postgres_shop):
    site.launch(postgres_shop)
    live = site.follow("shop")
    with contextlib.closing(postgres_shop.connect()) as slow:
        slow.cursor().execute("BEGIN; INSERT INTO orders VALUES (1)")
        clone = site.start("dbclient", "tail", "shop", "--from", "clone", "--once")
        wait_for(lambda: "long transaction" in site.source_status("shop", "host_sources").get("fault", ""))
        orders.insert(postgres_shop, 2)
        live.wait_for_ids([2])
        slow.cursor().execute("COMMIT")
    assert clone.wait() == 0
    assert sorted(ids(clone.lines())) == [1, 2]


def test_slot_advances_while_only_other_databases_are_written(site, postgres_shop):
    director = site.launch(postgres_shop)
    other = postgres_shop.server.create_database()
    other.execute("CREATE TABLE noise AS SELECT generate_series(1, 10000)")
    ((written,),) = other.rows("SELECT pg_current_wal_lsn()")
    passed = (
        f"SELECT 1 FROM pg_replication_slots WHERE database = current_database() AND confirmed_flush_lsn >= '{written}'"
    )
    wait_for(lambda: postgres_shop.rows(passed))
    director.kill()
    site.start_director()
    orders.insert(postgres_shop, 1)
    assert ids(site.tail("shop")) == [1]


@pytest.mark.parametrize("made_again", [False, True])
def test_lost_slot_stops_capture_and_names_the_way_out(site, postgres_shop, made_again):
    site.launch(postgres_shop)
    site.sync("shop")
    site.run("dbenterprise", "quit")
    ((slot,),) = wait_for(
        lambda: postgres_shop.rows(
            "SELECT slot_name FROM pg_replication_slots WHERE database = current_database() AND NOT active"
        )
    )
    postgres_shop.execute(f"SELECT pg_drop_replication_slot('{slot}')")
    orders.insert(postgres_shop, 1)
    if made_again:
        postgres_shop.execute(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")
    site.start_director()
    sync = ("dbclient", "sync", "shop", "--to", "sqlite:shop-replica.db", "--once")
    message = site.fail(1, *sync)
    assert slot in message and "dbserver reset shop" in message
    site.run("dbserver", "release", "shop")
    site.run("dbserver", "prepare", "shop")
    assert "another lineage" in site.fail(1, *sync)
    same_table(postgres_shop, site.sync("shop", "--clone"))


@pytest.mark.parametrize("mode", ["immediate", "fast"])
def test_nothing_is_lost_or_repeated_when_postgres_restarts(site, mode):
    with contextlib.closing(PostgresServer()) as server:
        postgres = server.create_database()
        postgres.execute(orders.SCHEMA)
        site.launch(postgres)
        client = site.follow("shop")
        orders.insert(postgres, 1, 2)
        client.wait_for_ids([1, 2])
        server.stop(mode)
        server.start()
        orders.insert(postgres, 3)
        client.wait_for_ids([1, 2, 3])


def test_tables_setting_and_names_that_must_stay_names(site, postgres):
    odd = '"Sales Dept"."a.b ""c"""'
    postgres.execute(
        f'CREATE SCHEMA "Sales Dept"; CREATE TABLE {odd} ("select" int PRIMARY KEY); CREATE TABLE skipped (a int)'
    )
    site.launch(postgres, host='tables = ["sales dept.*"]')
    site.sync("shop")
    postgres.execute(f"INSERT INTO {odd} VALUES (1); INSERT INTO skipped VALUES (1)")
    assert [line["dataset"] for line in site.tail("shop")] == ['Sales Dept."a.b ""c"""']
    assert Sqlite(site.sync("shop")).tables() == ['Sales Dept."a.b ""c"""']
    assert postgres.rows("SELECT relreplident FROM pg_class WHERE relname = 'skipped'") == [("d",)]


def test_column_list_published_later_gets_the_table_its_identity_back(site, postgres_shop):
    site.launch(postgres_shop)
    postgres_shop.execute("CREATE PUBLICATION theirs FOR TABLE orders (id)")
    wait_for(lambda: "can no longer be captured" in site.source_status("shop", "host_sources").get("fault", ""))
    postgres_shop.execute("UPDATE orders SET amount = 1")


def test_new_table_that_cannot_be_captured_shows_in_check(site, postgres_shop):
    site.launch(postgres_shop)
    postgres_shop.as_superuser().execute("CREATE TABLE theirs (id int)")
    wait_for(lambda: "OWNER TO" in site.attempt("dbenterprise", "check").stdout)
    postgres_shop.as_superuser().execute("ALTER TABLE theirs OWNER TO app; INSERT INTO theirs VALUES (1)")
    same_table(postgres_shop, site.sync("shop"), "theirs")
