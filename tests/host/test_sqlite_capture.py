import contextlib
import shutil
import sqlite3

import pytest

from tests.support import orders
from tests.support.databases import Sqlite, same_sqlite_tables
from tests.support.site import ids, wait_for

EVICTIONS = {
    "second unique index": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a UNIQUE, b UNIQUE); INSERT INTO t VALUES (1,1,1), (2,2,2), (3,3,3)",
        "INSERT OR REPLACE INTO t VALUES (4, 1, 2); REPLACE INTO t VALUES (3, 3, 9); UPDATE OR REPLACE t SET a = 3 WHERE id = 4",
    ),
    "recursive triggers": (
        "CREATE TABLE t (a UNIQUE, b); INSERT INTO t VALUES (1, 1), (NULL, 2), (NULL, 2)",
        "PRAGMA recursive_triggers = ON; REPLACE INTO t VALUES (1, 5); REPLACE INTO t (rowid, a, b) VALUES (2, 7, 7)",
    ),
    "ignored and upserted rows": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a UNIQUE); INSERT INTO t VALUES (1, 1), (2, 2)",
        "INSERT OR IGNORE INTO t VALUES (9, 1); UPDATE t SET id = 5 WHERE id = 1; INSERT INTO t VALUES (3, 3);"
        "INSERT INTO t VALUES (8, 2) ON CONFLICT (a) DO UPDATE SET a = 20; INSERT INTO t VALUES (4, 4)",
    ),
    "without rowid and a collation": (
        "CREATE TABLE t (k TEXT COLLATE NOCASE, n, u UNIQUE ON CONFLICT REPLACE, PRIMARY KEY (n, k)) WITHOUT ROWID;"
        "INSERT INTO t VALUES ('a', 1, 1), ('b', 1, 2), ('c', 1, 3)",
        "REPLACE INTO t VALUES ('A', 1, 2); UPDATE t SET u = 3 WHERE k = 'a'",
    ),
    "expression and partial indexes": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, mail, live, seat);"
        "CREATE UNIQUE INDEX \"odd (name\" ON t (lower(mail) DESC /* , */, lower(',' || mail)); CREATE UNIQUE INDEX s ON t (seat) WHERE live;"
        "INSERT INTO t VALUES (1, 'A@x', 1, 1), (2, 'b@x', 0, 2), (3, 'c@x', 1, 2)",
        "REPLACE INTO t VALUES (4, 'a@X', 0, 9); UPDATE OR REPLACE t SET live = 1 WHERE id = 2",
    ),
    "a condition that names its table": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, mail, gone);"
        'CREATE UNIQUE INDEX m ON t (mail) WHERE main . "t".gone < 1. AND .5 > t.gone; INSERT INTO t VALUES (1, 1, 0), (2, 1, 1)',
        "REPLACE INTO t VALUES (3, 1, 0); UPDATE t SET mail = 2 WHERE id = 2",
    ),
    "a cascade into the same table": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, mail, live, earlier REFERENCES t ON DELETE SET NULL);"
        "CREATE UNIQUE INDEX m ON t (lower(mail)) WHERE live;"
        "INSERT INTO t VALUES (1, 'a', 1, NULL), (2, 'a', 0, 1), (3, 'b', 1, 1), (4, 'b', 0, 3), (5, 'c', 1, NULL), (6, 'd', 1, 5)",
        "PRAGMA foreign_keys = ON; REPLACE INTO t VALUES (7, 'A', 1, NULL); REPLACE INTO t VALUES (8, 'C', 1, NULL);"
        "INSERT OR IGNORE INTO t VALUES (9, 'b', 1, NULL); DELETE FROM t WHERE id = 3",
    ),
    "a trigger that first changes the evicted row": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, mail UNIQUE, place UNIQUE); INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2);"
        "CREATE TRIGGER shift BEFORE INSERT ON t BEGIN UPDATE t SET place = place + 10; END",
        "REPLACE INTO t VALUES (3, 'a', 0)",
    ),
    "many ignored rows": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, a UNIQUE);"
        "WITH RECURSIVE n (i) AS (VALUES (1) UNION SELECT i + 1 FROM n LIMIT 99) INSERT INTO t SELECT i, i FROM n",
        "INSERT OR IGNORE INTO t (a) SELECT a FROM t; DELETE FROM t WHERE id = 99; UPDATE t SET a = 0 WHERE id = 98;"
        "INSERT INTO t (a) VALUES (99), (98); REPLACE INTO t (a) VALUES (0), (97), (1)",
    ),
    "a generated column and a default": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, mail, folded AS (lower(mail)) UNIQUE, seat NOT NULL DEFAULT 'x' UNIQUE);"
        "INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 'x')",
        "UPDATE OR REPLACE t SET mail = 'A' WHERE id = 2; REPLACE INTO t VALUES (4, 'd', NULL)",
    ),
    "the application's own trigger and a cascade": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, stamp); CREATE TABLE child (t REFERENCES t ON DELETE CASCADE);"
        "CREATE TRIGGER stamp AFTER INSERT ON t BEGIN UPDATE t SET stamp = 'new' WHERE id = NEW.id; END",
        "PRAGMA foreign_keys = ON; INSERT INTO t (id) VALUES (1), (2); INSERT INTO child VALUES (1), (2), (2);"
        "DELETE FROM t WHERE id = 1",
    ),
    "null keys and equal rows": (
        "CREATE TABLE t (k TEXT PRIMARY KEY, v); CREATE TABLE bag (v);"
        "INSERT INTO t VALUES (NULL, 1), (NULL, 2); INSERT INTO bag VALUES (NULL), (NULL), (1), (1.0)",
        "DELETE FROM t WHERE v = 2; DELETE FROM bag WHERE rowid IN (1, 4)",
    ),
    "values of any type in any column": (
        "CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER, r REAL, s TEXT, b, g AS (n || s));"
        "CREATE TABLE strict (k INTEGER PRIMARY KEY, v ANY) STRICT; CREATE TABLE loose (k INTEGER PRIMARY KEY) WITHOUT ROWID",
        "INSERT INTO t VALUES (1, 'text', 5, '', x''), (2, 1.5, 9e999, x'ff00', -0.0), (3, -9223372036854775808, 0.1, 'é' || char(0) || 'x', '007');"
        "INSERT INTO strict VALUES (1, '007'); INSERT INTO loose VALUES ('text')",
    ),
    "names that must stay names": (
        'CREATE TABLE "a.b ""c"" /\n" ("select" INTEGER PRIMARY KEY, "rowid", "x\'y" "odd type, really")',
        'INSERT INTO "a.b ""c"" /\n" VALUES (1, 2, 3); REPLACE INTO "a.b ""c"" /\n" VALUES (1, 4, 5)',
    ),
}

SCHEMA_CHANGES = {
    "column added": "ALTER TABLE orders ADD COLUMN extra DEFAULT 7; INSERT INTO orders VALUES (5, 1, 1, 'x', 8)",
    "column renamed": "ALTER TABLE orders RENAME COLUMN amount TO total; UPDATE orders SET total = 1",
    "new table": "CREATE TABLE wide (a, b, c, d, e, f, g); INSERT INTO wide VALUES (1, 2, 3, 4, 5, 6, 7)",
    "table renamed": "ALTER TABLE orders RENAME TO sales; DELETE FROM sales WHERE id = 1",
    "table rebuilt": "BEGIN; CREATE TABLE next (id TEXT PRIMARY KEY, amount); INSERT INTO next SELECT id, -amount FROM orders;"
    "DROP TABLE orders; ALTER TABLE next RENAME TO orders; COMMIT",
    "unique index added": "CREATE UNIQUE INDEX u ON orders (amount); REPLACE INTO orders VALUES (9, 1, 10, '')",
    "trigger added": "CREATE TRIGGER s AFTER INSERT ON orders BEGIN UPDATE orders SET secret = 's' WHERE id = NEW.id; END;"
    "INSERT INTO orders (id) VALUES (7)",
    "temporary trigger": "CREATE TEMP TRIGGER s AFTER INSERT ON main.orders BEGIN UPDATE orders SET secret = 's' WHERE id = NEW.id; END;"
    "INSERT INTO orders (id) VALUES (7)",
    "index that comes and goes": "BEGIN; CREATE UNIQUE INDEX u ON orders (amount); REPLACE INTO orders VALUES (9, 1, 10, ''); DROP INDEX u; COMMIT",
    "vacuum": "DELETE FROM orders WHERE id = 1; VACUUM; UPDATE orders SET amount = 0",
}


@pytest.mark.parametrize(("schema", "writes"), EVICTIONS.values(), ids=EVICTIONS)
def test_replica_equals_source(site, sqlite, schema, writes):
    sqlite.execute(schema)
    site.launch(sqlite)
    same_sqlite_tables(sqlite, site.sync("shop"))
    sqlite.execute(writes)
    same_sqlite_tables(sqlite, site.sync("shop"))
    assert not [line for line in site.tail("shop") if line["type"] == "purge"]


def test_row_is_deleted_once_whatever_was_ignored_before(site, sqlite):
    schema, writes = EVICTIONS["a cascade into the same table"]
    sqlite.execute(schema)
    site.launch(sqlite)
    sqlite.execute(writes)
    assert ids(line for line in site.tail("shop") if line["type"] == "delete") == [1, 5, 3]


@pytest.mark.parametrize("change", SCHEMA_CHANGES.values(), ids=SCHEMA_CHANGES)
def test_schema_change_reaches_the_replica(site, shop, change):
    orders.insert(shop, 1, 2, 3)
    site.launch(shop)
    site.sync("shop")
    shop.execute(change)
    same_sqlite_tables(shop, site.sync("shop"))
    for table in shop.tables():
        shop.execute(f"DELETE FROM {table} WHERE rowid = (SELECT min(rowid) FROM {table})")
    same_sqlite_tables(shop, site.sync("shop"))


def test_trigger_that_is_dropped_and_soon_put_back_hides_no_write(site, shop):
    orders.insert(shop, 1)
    site.launch(shop)
    replica = Sqlite(site.sync("shop"))
    catalog = Sqlite(site.trail(kind="audit") / "catalog.db")
    schema_seen = lambda: catalog.rows("SELECT hex(value) FROM notes WHERE name = 'schema'")
    before = schema_seen()
    ((name, sql),) = shop.rows("SELECT name, sql FROM sqlite_schema WHERE name LIKE '%.update'")
    shop.execute(f'DROP TRIGGER "{name}"; UPDATE orders SET amount = 7')
    wait_for(lambda: schema_seen() != before)
    shop.execute(sql)
    site.sync("shop")
    assert replica.rows("SELECT amount FROM orders") == [(7,)]


def test_eviction_is_a_delete_before_the_create(site, sqlite):
    sqlite.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, mail UNIQUE); INSERT INTO t VALUES (1, 'a')")
    site.launch(sqlite)
    sqlite.execute("INSERT OR REPLACE INTO t VALUES (2, 'a')")
    assert [(line["type"], *ids([line])) for line in site.tail("shop")] == [("delete", 1), ("create", 2)]


def test_dry_run_changes_nothing_and_shows_what_prepare_does(site, shop):
    site.configure(shop)
    before = shop.file.read_bytes()
    shown = site.run("dbserver", "prepare", "shop", "--dry-run")
    assert shop.file.read_bytes() == before
    assert "DROP COLUMN" in shown and "incremental blob" in shown
    site.run("dbserver", "prepare", "SHOP")
    for (sql,) in shop.rows("SELECT sql FROM sqlite_schema WHERE name <> 'orders'"):
        assert f"{sql};" in shown
    assert "nothing to change" in site.run("dbserver", "prepare", "shop")


def test_release_restores_the_database(site, shop):
    describe = lambda: (shop.rows("SELECT type, name, sql FROM sqlite_schema"), shop.rows("PRAGMA journal_mode"))
    before = describe()
    director = site.launch(shop)
    site.tail("shop")
    assert "stop it first" in site.fail(1, "dbserver", "release", "shop")
    director.stop()
    site.run("dbserver", "release", "shop")
    assert describe() == before


def test_application_without_a_busy_timeout_can_write_during_capture_and_clones(site, shop):
    site.launch(shop)
    clone = site.start("dbclient", "tail", "shop", "--from", "clone")
    with contextlib.closing(sqlite3.connect(shop.file, timeout=0, isolation_level=None)) as application:
        for key in range(2000):
            assert application.execute("INSERT INTO orders (id) VALUES (?)", (key,)).lastrowid == key
        clone.wait_for_ids(list(range(2000)))


def test_log_is_trimmed_once_captured(site, shop):
    site.launch(shop)
    shop.execute(
        "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 50000) INSERT INTO orders (id) SELECT i FROM n"
    )
    wait_for(lambda: shop.rows('SELECT count(*) FROM "_dbenterprise_shop.log"') == [(1,)])
    assert len(site.tail("shop")) == 50000


def test_own_and_virtual_tables_are_not_offered(site, shop):
    shop.execute("CREATE VIRTUAL TABLE search USING fts5(body); CREATE TABLE _dbenterprise_position (x)")
    site.launch(shop)
    shop.execute("INSERT INTO search VALUES ('still works')")
    assert Sqlite(site.sync("shop")).tables() == ["orders"]


def test_restored_database_stops_capture(site, shop, tmp_path):
    director = site.launch(shop)
    shop.execute(f"VACUUM INTO '{tmp_path}/backup.db'")
    orders.insert(shop, 1)
    site.tail("shop")
    director.stop()
    shutil.copy(tmp_path / "backup.db", shop.file)
    orders.insert(shop, 7, 8)
    site.start_director()
    message = site.fail(1, "dbclient", "tail", "shop", "--from", "earliest", "--once")
    assert "restore" in message and "dbserver reset shop" in message
