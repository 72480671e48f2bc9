import os
import random

import pytest

from tests.support import orders
from tests.support.databases import Sqlite, same_rows
from tests.support.postgres_values import TEXT_ONLY_VALUES, VALUES
from tests.support.replicas import columns_of, same_table
from tests.support.site import wait_for

SEEDS = [int(seed) for seed in os.environ.get("SEEDS", "1 2").split()]
CHANGES = {
    "a key changes": "UPDATE orders SET id = 9 WHERE id = 1",
    "keys shift": "UPDATE orders SET id = 4 WHERE id = 3; UPDATE orders SET id = 3 WHERE id = 2; UPDATE orders SET id = 2 WHERE id = 1",
    "a unique value is swapped": "UPDATE orders SET amount = 0 WHERE id = 1; UPDATE orders SET amount = 10 WHERE id = 2; UPDATE orders SET amount = 20 WHERE id = 1",
    "one of two equal rows is deleted": "INSERT INTO bag VALUES (1, NULL), (2, ''); UPDATE bag SET b = 'x' WHERE a = 2; DELETE FROM bag WHERE {row} = (SELECT min({row}) FROM bag)",
}
TWIN = """
    CREATE SCHEMA sales; CREATE TYPE sales.mood AS ENUM ('sad', 'glad'); CREATE DOMAIN price AS numeric(6,2);
    CREATE TYPE pair AS (m sales.mood, p price); CREATE TYPE span AS RANGE (subtype = text);
    CREATE TABLE sales.t (id bigint GENERATED ALWAYS AS IDENTITY (INCREMENT 5) PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED,
                          n serial, m sales.mood[] NOT NULL DEFAULT '{glad}', both_ pair, s span, made date DEFAULT now(), code varchar(3))
"""
DEFINITION = """
    SELECT attname, format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated, pg_get_expr(adbin, adrelid),
           (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = attrelid AND contype = 'p')
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = '{}'::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
FAMILY = """
    CREATE TABLE parent (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, name text UNIQUE);
    CREATE TABLE child (id serial PRIMARY KEY, parent int NOT NULL REFERENCES parent ON DELETE CASCADE, stamp int);
    CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.stamp = random() * 1e9; RETURN NEW; END';
    CREATE TRIGGER stamp BEFORE INSERT OR UPDATE ON child FOR EACH ROW EXECUTE FUNCTION stamp()
"""


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_result_is_that_of_applying_in_order(site, any_shop, replica, change):
    any_shop.execute("CREATE TABLE bag (a integer, b text); INSERT INTO bag VALUES (1, NULL), (1, NULL)")
    orders.insert(any_shop, 1, 2, 3)
    site.launch(any_shop)
    site.sync_to(replica)
    replica.execute("CREATE UNIQUE INDEX theirs ON orders (amount)")
    any_shop.execute(f"BEGIN; {change.format(row='rowid' if isinstance(any_shop, Sqlite) else 'ctid')}; COMMIT")
    site.sync_to(replica)
    for table in ("orders", "bag"):
        same_table(any_shop, replica, table)


def test_keys_that_collide_for_a_moment(site, postgres, replica):
    postgres.execute(
        "CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'b')"
    )
    site.launch(postgres)
    site.sync_to(replica)
    postgres.execute("UPDATE t SET id = id + 1")
    site.sync_to(replica)
    same_table(postgres, replica, "t")
    if not isinstance(replica, Sqlite):
        assert replica.rows(DEFINITION.format("t")) == postgres.rows(DEFINITION.format("t"))


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize(("key_type", "respelt"), [("ltree", "1.5"), ("citext", "1.0E0"), ("numeric", "1.00")])
def test_keys_with_an_equality_of_their_own(site, postgres, postgres_replica, key_type, respelt, in_place):
    for database in (postgres, postgres_replica):
        database.as_superuser().execute("CREATE EXTENSION ltree; CREATE EXTENSION citext")
    postgres.execute(f"CREATE TABLE t (k {key_type} PRIMARY KEY, n int); INSERT INTO t VALUES ('1.0e0'), ('2'), ('3')")
    site.launch(postgres)
    site.sync_to(postgres_replica)
    if in_place:
        postgres_replica.execute(f"CREATE TABLE theirs (k {key_type} REFERENCES t)")
    postgres.execute(
        f"UPDATE t SET k = '{respelt}' WHERE k = '1.0e0'; UPDATE t SET n = 1 WHERE k = '2'; DELETE FROM t WHERE k = '3'"
    )
    for words in ((), ("--clone",)):
        site.sync_to(postgres_replica, *words)
        same_table(postgres, postgres_replica, "t")


@pytest.mark.parametrize("key", ["", "id serial PRIMARY KEY,"], ids=["no key", "key"])
@pytest.mark.parametrize("form", ["binary", "text"])
def test_postgres_values_are_exact_in_a_postgres_replica(site, postgres, postgres_replica, key, form):
    values = [*VALUES, ("json", '{"a" : "\\\\t"}', None)]
    if form == "binary":
        values = [value for value in values if value[0] not in ("mood", "price")]
        values += [
            ("numeric", f"{sign}{'9' * whole}.{'1' * scale}", None)
            for sign in "+-"
            for whole in (1, 4, 5, 19)
            for scale in range(6)
        ]
    else:
        values += [*TEXT_ONLY_VALUES, ("point", "(1,2)", None)]
    columns = ", ".join(f"c{i} {type_}" for i, (type_, _, _) in enumerate(values))
    postgres.execute(
        f"CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN price AS numeric(6,2); CREATE TABLE t ({key} {columns})"
    )
    insert = f"INSERT INTO t ({', '.join(f'c{i}' for i in range(len(values)))}) VALUES ({', '.join(f'$${text}$$' for _, text, _ in values)})"
    postgres.execute(insert, insert, "INSERT INTO t DEFAULT VALUES")
    site.launch(postgres)
    for script in (
        "SELECT",
        insert,
        "UPDATE t SET c0 = NOT c0",
        "DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t)",
    ):
        postgres.execute(script)
        site.sync_to(postgres_replica)
        same_rows(postgres.rows("SELECT t::text FROM t"), postgres_replica.rows("SELECT t::text FROM t"))
    site.run("dbclient", "verify", "shop", "--to", postgres_replica.url)


def test_column_retyped_at_the_target_under_a_running_sync(site, postgres_shop, postgres_replica):
    site.launch(postgres_shop)
    site.sync_to(postgres_replica)
    site.start("dbclient", "sync", "shop", "--to", postgres_replica.url)
    for key in (1, 2):
        orders.insert(postgres_shop, key)
        wait_for(lambda key=key: len(postgres_replica.rows("SELECT FROM orders")) == key)
        postgres_replica.execute("ALTER TABLE orders ALTER amount TYPE real")
    assert postgres_replica.rows("SELECT amount FROM orders ORDER BY id") == [(10,), (20,)]


def test_postgres_replica_is_a_twin(site, postgres, postgres_replica):
    postgres.execute(TWIN, "INSERT INTO sales.t (both_, s) VALUES ('(sad,1.5)', '[a,b)')")
    site.launch(postgres)
    for scripts in (
        ["SELECT"],
        [
            "INSERT INTO sales.t DEFAULT VALUES",
            "BEGIN; INSERT INTO sales.t DEFAULT VALUES; ROLLBACK",
            "UPDATE sales.t SET n = -n",
        ],
        ["ALTER TYPE sales.mood ADD VALUE 'mad'", "INSERT INTO sales.t (m) VALUES ('{mad}')"],
        ["ALTER TABLE sales.t ALTER m DROP NOT NULL; INSERT INTO sales.t (m) VALUES (NULL)"],
        [
            "ALTER TABLE sales.t ALTER code TYPE varchar(9), ALTER made SET DEFAULT '2020-01-01'; UPDATE sales.t SET code = 'long one'"
        ],
        ["ALTER TABLE sales.t ALTER code TYPE int USING 7, ADD later int NOT NULL DEFAULT 3"],
    ):
        postgres.execute(*scripts)
        site.sync_to(postgres_replica)
        for query in (
            DEFINITION.format("sales.t"),
            "SELECT t::text FROM sales.t t ORDER BY id",
            "SELECT sequencename, increment_by, last_value FROM pg_sequences ORDER BY 1",
        ):
            assert postgres_replica.rows(query) == postgres.rows(query), scripts


def test_sqlite_replica_is_a_twin(site, sqlite, tmp_path):
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY AUTOINCREMENT, a VARCHAR(9) NOT NULL DEFAULT 'it''s', b NUMERIC(6, 2) DEFAULT (1 + 2), c DEFAULT CURRENT_TIME);"
        "INSERT INTO t (id) VALUES (1), (7); DELETE FROM t WHERE id = 7"
    )
    site.launch(sqlite)
    twin = Sqlite(site.sync("shop"))
    for query in ("SELECT * FROM pragma_table_info('t')", "SELECT * FROM sqlite_sequence", "SELECT * FROM t"):
        assert twin.rows(query) == sqlite.rows(query)


def test_no_digit_is_lost_across_engines(site, make_site, postgres, sqlite, postgres_replica):
    postgres.execute(
        "CREATE TABLE t (n numeric, f float8); INSERT INTO t VALUES (1234567890123456789012345678901234567.890, '-0'), ('NaN', 'NaN'), (0, 0), (0, '-0')"
    )
    site.launch(postgres)
    site.sync("shop")
    postgres.execute("DELETE FROM t WHERE n = 0 AND f::text = '0'")
    same_rows(
        Sqlite(site.sync("shop")).rows("SELECT * FROM t"),
        [("1234567890123456789012345678901234567.890", -0.0), ("NaN", "NaN"), ("0", -0.0)],
    )

    other = make_site("other")
    sqlite.execute(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, r REAL, s TEXT, b BLOB); INSERT INTO t VALUES (1, 9007199254740993, 0.1 + 0.2, '', x'00')"
    )
    other.launch(sqlite)
    other.sync_to(postgres_replica)
    sqlite.execute(
        "INSERT INTO t VALUES (2, 'text', 9e999, 'a' || char(0), NULL), (3, 1.5, NULL, CAST(x'ff' AS TEXT), NULL)"
    )
    other.sync_to(postgres_replica)
    assert postgres_replica.rows("SELECT n, r, s, b::text FROM t ORDER BY id") == [
        ("9007199254740993", 0.1 + 0.2, "", "\\x00"),
        ("text", float("inf"), "a␀", None),
        ("1.5", None, "\\xff", None),
    ]
    other.run("dbclient", "verify", "shop", "--to", postgres_replica.url)


@pytest.mark.parametrize("role", ["owner", "superuser"])
def test_foreign_keys_and_triggers_on_the_target_and_a_cutover(site, postgres, postgres_replica, role):
    postgres.execute(
        FAMILY,
        "INSERT INTO parent (name) VALUES ('a'), ('b'), ('c'); INSERT INTO child (parent) VALUES (1), (1), (2), (3)",
    )
    postgres_replica.execute(
        FAMILY, "ALTER TABLE parent ADD mine text; INSERT INTO parent VALUES (DEFAULT, 'old', 'kept')"
    )
    target = postgres_replica if role == "owner" else postgres_replica.as_superuser()
    site.launch(postgres)
    assert "--take-over" in site.fail(1, "dbclient", "sync", "shop", "--to", target.url, "--once")
    for script in (
        "SELECT",
        "UPDATE parent SET name = upper(name); INSERT INTO parent (name) VALUES ('d'); INSERT INTO child (parent) VALUES (4); DELETE FROM parent WHERE id = 2",
        "UPDATE parent SET name = 'x' WHERE id = 1; UPDATE parent SET name = 'A' WHERE id = 3; UPDATE parent SET name = 'C' WHERE id = 1",
        "ALTER TABLE parent ALTER name TYPE text USING name || '!'; INSERT INTO parent (name) VALUES ('e'); INSERT INTO child (parent) VALUES (5)",
    ):
        postgres.execute(script)
        site.sync_to(target, "--take-over")
        for query in ("SELECT id, name FROM parent", "SELECT * FROM child"):
            same_rows(postgres.rows(query), target.rows(query))
    assert target.rows("SELECT mine FROM parent WHERE id = 1") == [("kept",)]
    assert target.rows("INSERT INTO parent (name) VALUES ('new') RETURNING id") == [(6,)]
    assert target.rows("INSERT INTO child (parent) VALUES (6) RETURNING id, stamp IS NOT NULL") == [(7, True)]


def test_sqlite_triggers_do_not_fire_but_a_replica_can_be_captured(site, make_site, shop):
    site.launch(shop)
    first = Sqlite(site.sync("shop"))
    first.execute("CREATE TRIGGER mine AFTER INSERT ON orders BEGIN UPDATE orders SET amount = -1; END")
    onward = make_site("onward")
    onward.launch(first)
    onward.sync("shop")
    orders.insert(shop, 1, 2)
    site.sync("shop")
    same_table(shop, Sqlite(onward.sync("shop")))


def test_names_stay_names(site, postgres, replica):
    table, column = '"a.b ""c"" /\n; DROP"', '"select ""x"" \'y\'"'
    postgres.execute(
        f'CREATE TABLE {table} ({column} text PRIMARY KEY, v int); CREATE TABLE nothing (); CREATE TABLE sqlite_x (a int, "A" int);'
        'CREATE TABLE t (rowid int, oid int, _rowid_ int); CREATE TABLE "T" (id int)'
    )
    site.launch(postgres)
    for _ in range(2):
        postgres.execute(
            f"DELETE FROM {table}; INSERT INTO {table} VALUES (E'\\t\"\\\\N', 1); INSERT INTO nothing DEFAULT VALUES; INSERT INTO sqlite_x VALUES (1, 2);"
            'DELETE FROM t; INSERT INTO t VALUES (1, 2, 3); INSERT INTO "T" VALUES (1)'
        )
        site.sync_to(replica)
    assert "compared 8 rows in 5 tables" in site.run("dbclient", "verify", "shop", "--to", replica.url)


def test_rejected_row_stops_the_client_and_is_not_skipped(site, shop, replica):
    site.launch(shop)
    site.sync_to(replica)
    replica.execute("CREATE UNIQUE INDEX picky ON orders (amount)")
    shop.execute("INSERT INTO orders (id, amount) VALUES (1, 1), (2, 2), (3, 3), (4, 2), (5, 5)")
    message = site.fail(1, "dbclient", "sync", "shop", "--to", replica.url, "--once")
    assert "to orders, id = 4" in message and "unique" in message.lower()
    assert replica.rows("SELECT * FROM orders") == []
    replica.execute("DROP INDEX picky")
    site.sync_to(replica)
    same_table(shop, replica)


def test_two_syncs_to_one_target_repeat_nothing(site, sqlite, replica):
    sqlite.execute("CREATE TABLE log (n integer)")
    site.launch(sqlite)
    site.sync_to(replica)
    clients = [site.start("dbclient", "sync", "shop", "--to", replica.url) for _ in range(2)]

    def one_gave_up():
        sqlite.execute("INSERT INTO log VALUES (1)")
        return [client for client in clients if not client.running()]

    assert "another sync" in wait_for(one_gave_up)[0].err.read_text()
    wait_for(lambda: replica.rows("SELECT count(*) FROM log") == sqlite.rows("SELECT count(*) FROM log"))


def test_sync_outlasts_a_lost_connection_to_its_target(site, shop, postgres_replica):
    site.launch(shop)
    site.sync_to(postgres_replica)
    site.start("dbclient", "sync", "shop", "--to", postgres_replica.url)
    wait_for(lambda: site.served_from("shop"))
    postgres_replica.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    orders.insert(shop, 1)
    wait_for(lambda: postgres_replica.rows("SELECT id FROM orders") == [(1,)])


def test_audit_columns_and_history(site, postgres_shop, replica):
    orders.insert(postgres_shop, 1)
    site.launch(postgres_shop, more='[source.again]\nbase = "shop"\n')
    other = Sqlite(site.folder / "marked.db")
    for script in (
        "SELECT",
        "INSERT INTO orders (id) VALUES (2), (3); UPDATE orders SET amount = 5 WHERE id = 2; DELETE FROM orders WHERE id = 3",
    ):
        postgres_shop.execute(script)
        site.sync_to(other, "--audit-columns")
        site.sync_to(replica, "--history")
    locations = [line["location"] for line in site.tail("shop")]
    assert other.rows("SELECT id, _update_type, _location, _audit_time IS NULL FROM orders") == [
        (1, "extract", "1:1:0", 1),
        (2, "modify", locations[2], 0),
    ]
    site.run("dbclient", "verify", "shop", "--to", other.url)
    postgres_shop.execute("ALTER TABLE orders DROP amount, ALTER region TYPE text USING 'r'")
    site.sync_to(replica, "--history")
    same_rows(
        replica.rows("SELECT _update_type, id, amount FROM orders"),
        [
            ("extract", 1, 10),
            ("create", 2, None),
            ("create", 3, None),
            ("modify", 2, 5),
            ("delete", 3, None),
            ("purge", None, None),
            ("extract", 1, None),
            ("extract", 2, None),
        ],
    )
    assert "with --history" in site.fail(2, "dbclient", "sync", "shop", "--to", replica.url, "--once")


class Workload:
    """Random DML and DDL, in SQL that both engines take unless `postgres` says so."""

    def __init__(self, database, seed):
        self.database = database
        self.postgres = not isinstance(database, Sqlite)
        self.random = random.Random(seed)
        self.tables = []
        self.number = 0

    def name(self, prefix):
        self.number += 1
        return f"{prefix}{self.number}"

    def value(self):
        return self.random.choice(["NULL", *(f"'{n}'" for n in range(5))])

    def create(self):
        self.tables.append(self.name("t"))
        return f"CREATE TABLE {self.tables[-1]} (id integer {self.random.choice(['PRIMARY KEY', 'PRIMARY KEY', ''])}, {self.name('c')} integer)"

    def dml(self, table, columns):
        some = f"id % {self.random.randint(2, 4)} = {self.random.randint(0, 1)}"
        rows = ", ".join(f"({self.name('')}, {', '.join(self.value() for _ in columns)})" for _ in range(4))
        insert = f"INSERT INTO {table} VALUES {rows}"
        update = f"UPDATE {table} SET {self.random.choice(columns)} = {self.value()} WHERE {some}"
        return self.random.choice(
            [
                insert,
                insert,
                insert,
                update,
                update,
                f"UPDATE {table} SET id = -id WHERE {some}",
                f"DELETE FROM {table} WHERE {some}",
            ]
        )

    def ddl(self, table, columns):
        column = self.random.choice(columns)
        changes = [
            f"ADD COLUMN {self.name('c')} integer",
            f"ADD COLUMN {self.name('c')} text DEFAULT '7'",
            f"RENAME COLUMN {column} TO {self.name('c')}",
        ]
        if self.postgres:
            changes += [
                f"ALTER {column} DROP DEFAULT, ALTER {column} TYPE {type_} USING ({column}::int + 1)"
                for type_ in ("text", "bigint")
            ]
            changes += [f"DROP {column}"] * (len(columns) > 1)
        kind = self.random.random()
        if kind < 0.7:
            return f"ALTER TABLE {table} {self.random.choice(changes)}"
        if kind < 0.8:
            return f"TRUNCATE {table}" if self.postgres else f"DELETE FROM {table}"
        self.tables.remove(table)
        if kind < 0.9:
            return f"DROP TABLE {table}"
        self.tables.append(self.name("t"))
        return f"ALTER TABLE {table} RENAME TO {self.tables[-1]}"

    def step(self):
        if len(self.tables) < 3:
            return self.database.execute(self.create())
        table = self.random.choice(self.tables)
        columns = columns_of(self.database, table)[1:]
        statements = [self.dml(table, columns) for _ in range(self.random.randint(1, 3))]
        if self.random.random() < 0.2:
            statements.append(self.ddl(table, columns))
        self.database.execute(f"BEGIN; {'; '.join(statements)}; COMMIT")


@pytest.mark.parametrize("seed", SEEDS)
def test_random_dml_and_ddl_leave_both_replicas_equal(site, any_shop, postgres_replica, tmp_path, seed):
    workload = Workload(any_shop, seed)
    site.launch(any_shop)
    replicas = [postgres_replica, Sqlite(tmp_path / "replica.db")]
    for round_ in range(12):
        live = [site.start("dbclient", "sync", "shop", "--to", replica.url) for replica in replicas if round_ % 3 == 2]
        for _ in range(workload.random.choice([1, 5, 40])):
            workload.step()
        for client in live:
            assert client.running(), client.err.read_text()
            client.kill()
        for replica in replicas:
            site.sync_to(replica)
            for table in workload.tables:
                same_table(any_shop, replica, table)
