"""Both databases take writes, and `sync --two-way` keeps them equal."""

import contextlib
import os
import random
import signal

import pytest

from tests.support import orders
from tests.support.databases import Sqlite, writing
from tests.support.site import ids, wait_for
from tests.support.two_way import Sites, conflicting_writes

AMOUNTS = "SELECT id, amount FROM orders"
SEED = int(os.environ.get("SEED", 1))


@pytest.fixture
def pair(site, postgres_shop, replica):
    replica.execute(orders.SCHEMA)
    for database in (postgres_shop, replica):
        orders.insert(database, 1, 2, 3)
    return Sites(site, postgres_shop, replica).settle(), postgres_shop, replica


def write(sites, name, statement):
    """SQLite's commit time is when capture sees the write, so that is awaited."""
    sites.databases[name].execute(statement)
    sites.site.tail(name, start="latest")


def test_writes_travel_each_way_once_and_reach_other_subscribers(pair):
    sites, a, b = pair
    running = [sites.site.start(*sites.words(link)) for link in sites.links]
    orders.insert(a, 10)
    orders.insert(b, 20)
    a.execute("UPDATE orders SET id = 11 WHERE id = 1")
    b.execute("DELETE FROM orders WHERE id = 2")
    sites.wait_for_rows(AMOUNTS, [(3, 30), (10, 100), (11, 10), (20, 200)])
    assert [client.stop() for client in running] == [0, 0]
    sites.settle()
    seen = [line for line in sites.site.tail("b") if line["type"] == "create"]
    assert sorted(ids(seen)) == [10, 11, 20]
    assert sorted(ids(line for line in seen if "origin" in line)) == [10, 11]
    assert sorted(echo["key"] for echo in sites.revisions("ba", "echo")) == [["1"], ["10"], ["11"]]
    assert sites.revisions("ab", "conflict") == sites.revisions("ba", "conflict") == []


CONFLICTS = [
    ("INSERT INTO orders VALUES (7, 0, 1, '')", "INSERT INTO orders VALUES (7, 0, 2, '')"),
    ("UPDATE orders SET amount = 1 WHERE id = 1", "UPDATE orders SET amount = 2 WHERE id = 1"),
    ("UPDATE orders SET amount = 1 WHERE id = 2", "DELETE FROM orders WHERE id = 2"),
    ("DELETE FROM orders WHERE id = 3", "UPDATE orders SET amount = 2 WHERE id = 3"),
]
WINS = {"a": [(1, 1), (2, 1), (7, 1)], "b": [(1, 2), (3, 2), (7, 2)]}


@pytest.mark.parametrize(
    "order, rules, winner",
    [("ab", ("later", "later"), "b"), ("ba", ("later", "later"), "a"), ("ab", ("source", "target"), "a")],
)
def test_conflicts_are_settled_alike_at_both_sites(pair, order, rules, winner):
    sites, _, _ = pair
    sites.options = {link: ["--conflicts", rule] for link, rule in zip(("ab", "ba"), rules, strict=True)}
    for name in order:
        write(sites, name, ";".join(statements["ab".index(name)] for statements in CONFLICTS))
    assert sites.settle().rows(AMOUNTS) == WINS[winner]
    logged = {entry["key"][0]: entry for entry in sites.revisions("ab", "conflict")}
    assert {key: entry["conflict"] for key, entry in logged.items()} == {
        "7": "insert against insert",
        "1": "update against update",
        "2": "update against delete",
        "3": "delete against update",
    }
    assert {entry["winner"] for entry in logged.values()} == {"source" if winner == "a" else "target"}
    assert logged["1"]["losing_row"]["amount"] == (2 if winner == "a" else 1)
    write(sites, "b", "UPDATE orders SET amount = 5 WHERE id = 1")
    assert sites.settle().rows(f"{AMOUNTS} WHERE id = 1") == [(1, 5)], "a later write is no conflict"


def test_stop_applies_nothing_of_a_conflict(pair):
    sites, a, b = pair
    write(sites, "b", CONFLICTS[1][1])
    write(sites, "a", CONFLICTS[1][0])
    message = sites.site.fail(1, *sites.words("ab", "--once", "--conflicts", "stop"))
    assert 'orders, key ["1"]: update against update' in message
    assert b.rows(f"{AMOUNTS} WHERE id = 1") == [(1, 2)]
    assert sites.settle().rows(f"{AMOUNTS} WHERE id = 1") == [(1, 1)]


def test_differences_at_the_start_are_reported_and_kept(site, postgres_shop, replica):
    replica.execute(orders.SCHEMA)
    orders.insert(postgres_shop, 1, 2, 3)
    orders.insert(replica, 2, 3, 4)
    replica.execute("UPDATE orders SET amount = 0 WHERE id = 3")
    sites = Sites(site, postgres_shop, replica)
    assert "1 row only at the source, 1 only at the target, 1 not alike" in sites.carry("ab")
    assert [entry["key"] for entry in sites.revisions("ab", "difference")] == [["1"], ["3"], ["4"]]
    assert sorted(replica.rows(AMOUNTS)) == [(2, 20), (3, 0), (4, 40)]


def test_a_migration_goes_from_a_clone_to_two_way_to_cutover(site, postgres, postgres_replica):
    postgres.execute("CREATE TABLE notes (id serial PRIMARY KEY, body text)", "INSERT INTO notes (body) VALUES ('old')")
    sites = Sites(site, postgres, postgres_replica)
    site.sync_to(postgres_replica, source="a")
    postgres.execute("INSERT INTO notes (body) VALUES ('between')")
    sites.settle()
    postgres_replica.execute("INSERT INTO notes (body) VALUES ('new')")
    assert sites.settle().rows("SELECT * FROM notes") == [(1, "old"), (2, "between"), (3, "new")]


def test_a_table_made_later_at_both_sites_travels(pair):
    sites, a, b = pair
    for name, key in (("a", 1), ("b", 2)):
        write(sites, name, f"CREATE TABLE notes (id integer PRIMARY KEY); INSERT INTO notes VALUES ({key})")
    a.execute("INSERT INTO notes VALUES (3)")
    assert sites.settle().rows("SELECT * FROM notes") == [(1,), (2,), (3,)]


def test_what_a_cascade_deletes_is_deleted_at_both_sites(site, postgres, postgres_replica):
    for database in (postgres, postgres_replica):
        database.execute(
            "CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (5);"
            "CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents ON DELETE CASCADE)"
        )
    sites = Sites(site, postgres, postgres_replica).settle()
    postgres.execute("DELETE FROM parents")
    postgres_replica.execute("INSERT INTO children VALUES (1, 5)")
    sites.carry("ab")
    postgres_replica.execute("INSERT INTO parents VALUES (5)")
    assert sites.settle().rows("SELECT * FROM children") == []
    assert sites.rows("SELECT * FROM parents") == [(5,)]


def test_what_postgres_stores_otherwise_never_leaves_sqlite_unequal(site, postgres, sqlite):
    postgres.execute("CREATE TABLE prices (id uuid PRIMARY KEY, price numeric(8,2))")
    sqlite.execute("CREATE TABLE prices (id text PRIMARY KEY, price text)")
    sites = Sites(site, postgres, sqlite).settle()
    key = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    sqlite.execute(f"INSERT INTO prices VALUES ('{key.upper()}', '3.456')")
    sites.carry("ba")
    assert f"Change it there to '{key}'" in site.fail(1, *sites.words("ab", "--once"))
    sqlite.execute("UPDATE prices SET id = lower(id)")
    assert sites.settle().rows("SELECT CAST(id AS text), CAST(price AS text) FROM prices") == [(key, "3.46")]


def test_a_named_writers_changes_stay_where_they_are(pair):
    sites, a, b = pair
    sites.options = {link: ["--ignore-origin", "batch"] for link in sites.links}
    named = "SELECT pg_logical_emit_message(true, 'dbenterprise.writer', 'batch'); {}"
    a.execute(named.format("INSERT INTO orders VALUES (8, 0, 0, '')"))
    if isinstance(b, Sqlite):
        mark = 'INSERT INTO "_dbenterprise_b.log" (kind, v0) VALUES (5, {})'
        named = f"BEGIN; {mark.format(repr('batch'))}; {{}}; {mark.format('NULL')}; COMMIT"
    b.execute(named.format("DELETE FROM orders WHERE id = 1"))
    orders.insert(b, 9)
    sites.settle()
    assert sorted(a.rows("SELECT id FROM orders")) == [(1,), (2,), (3,), (8,), (9,)]
    assert sorted(b.rows("SELECT id FROM orders")) == [(2,), (3,), (9,)]
    assert [(entry["key"], entry["origin_site"]) for entry in sites.revisions("ab", "ignored")] == [(["8"], "batch")]


def test_revisions_have_their_own_retention(pair):
    sites, a, _ = pair
    orders.insert(a, 10)
    assert sites.settle().revisions("ba", "echo")
    sites.carry("ba", "--keep-revisions", "0s")
    assert sites.revisions("ba", "echo") == []


def test_a_generated_key_is_written_back_once(site, postgres, replica):
    replica.execute("CREATE TABLE people (email text PRIMARY KEY, number integer, name text)")
    postgres.execute(
        "CREATE TABLE people (number integer GENERATED ALWAYS AS IDENTITY (START 500) PRIMARY KEY, email text UNIQUE, name text)"
    )
    sites = Sites(site, postgres, replica).settle()
    replica.execute("INSERT INTO people (email, name) VALUES ('x@example.com', 'X')")
    assert sites.settle().rows("SELECT number, email, name FROM people") == [(500, "x@example.com", "X")]
    assert len(sites.revisions("ab", "loopback")) == 1
    replica.execute("UPDATE people SET name = 'Y'")
    assert sites.settle().rows("SELECT number, name FROM people") == [(500, "Y")]


def test_a_write_beats_those_it_has_seen_although_its_clock_is_behind(pair):
    """A version a day ahead is what a site with a fast clock would send."""
    sites, a, b = pair
    a.execute(
        "SELECT pg_logical_emit_message(true, 'dbenterprise.origin', '\\x0a0466617374'::bytea);"
        "UPDATE orders SET amount = 1 WHERE id = 1 RETURNING pg_logical_emit_message(true, 'dbe.stamp',"
        " '0 ' || (extract(epoch FROM now() + interval '1 day') * 1e6)::bigint)"
    )
    assert sites.settle().rows(f"{AMOUNTS} WHERE id = 1") == [(1, 1)]
    for amount, name in enumerate("baba", 2):
        write(sites, name, f"UPDATE orders SET amount = {amount} WHERE id = 1")
        assert sites.settle().rows(f"{AMOUNTS} WHERE id = 1") == [(1, amount)]


def test_what_cannot_be_settled_stops_with_the_way_out(site, postgres_shop, postgres_replica):
    postgres_replica.execute(orders.SCHEMA)
    sites = Sites(site, postgres_shop, postgres_replica).settle()
    orders.insert(postgres_replica, 1)
    postgres_shop.execute("TRUNCATE orders")
    assert "--clone" in site.fail(1, *sites.words("ab", "--once"))
    assert "1 only at the target" in sites.carry("ab", "--clone")
    assert sites.settle().rows(AMOUNTS) == [(1, 10)]
    assert "own database" in site.fail(2, "dbclient", "sync", "a", "--to", postgres_shop.url, "--two-way", "--once")


def storm(sites):
    rng = random.Random(SEED)
    sites.settle()
    running = {link: sites.site.start(*sites.words(link)) for link in sites.links}
    with contextlib.ExitStack() as stack:
        writers = [
            stack.enter_context(writing(database, conflicting_writes(rng.random())))
            for database in sites.databases.values()
        ]
        for victim in rng.choices([*sites.links * 2, "host", "cache-a"], k=8):
            for wait_for_more in writers:
                wait_for_more(rng.randrange(20, 200))
            if victim in running:
                assert running[victim].running(), running[victim].err.read_text()
                running[victim].kill()
                running[victim] = sites.site.start(*sites.words(victim))
            else:
                sites.site.kill_role(victim)
    for client in running.values():
        assert client.running(), client.err.read_text()
        client.kill()
    sites.settle().rows("SELECT * FROM orders")
    assert any(sites.revisions(link, "conflict") for link in sites.links)
    counts = [sites.updates(name) for name in sites.databases]
    sites.settle()
    assert [sites.updates(name) for name in sites.databases] == counts


@pytest.mark.parametrize("rules", [("later", "later"), ("source", "target")])
def test_conflicting_writes_and_kills_end_equal_and_quiet(pair, rules):
    sites, _, _ = pair
    sites.options = {link: ["--conflicts", rule] for link, rule in zip(("ab", "ba"), rules, strict=True)}
    storm(sites)


def test_a_ring_of_three_settles(site, postgres_shop, postgres_replica, shop):
    postgres_replica.execute(orders.SCHEMA)
    storm(Sites(site, postgres_shop, postgres_replica, shop, links=("ab", "bc", "ca")))


def test_write_that_could_not_be_checked_against_own_audit_is_undone(site, postgres_shop, postgres_replica):
    a, b = postgres_shop, postgres_replica
    b.execute(orders.SCHEMA)
    sites, admin = Sites(site, a, b).settle(), b.as_superuser()
    client = site.start(*sites.words("ab"))
    orders.insert(a, 1)
    sites.wait_for_rows(AMOUNTS, [(1, 10)])
    # The host cannot capture b for a while, and the sync keeps its connection.
    admin.execute(
        f"ALTER DATABASE {b.name} CONNECTION LIMIT 0",
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{b.name}' AND backend_type = 'walsender'",
    )
    wait_for(lambda: site.source_status("b", "host_sources")["state"] == "fault")
    client.process.send_signal(signal.SIGSTOP)
    a.execute("UPDATE orders SET amount = 1")
    admin.execute("UPDATE orders SET amount = 2")
    client.process.send_signal(signal.SIGCONT)
    wait_for(lambda: "too many connections" in client.err.read_text())
    admin.execute(f"ALTER DATABASE {b.name} CONNECTION LIMIT -1")
    wait_for(lambda: admin.rows("SELECT FROM _dbenterprise_revisions WHERE kind = 'conflict'"))
    assert b.rows(AMOUNTS) == [(1, 2)]


def test_the_director_can_keep_both_directions_running(pair):
    sites, a, b = pair
    tables = (
        f'[client.{link}]\nsource = "{link[0]}"\nto = "{sites.databases[link[1]].url}"\ntwo_way = true\n'
        for link in sites.links
    )
    sites.site.write_config(sites.site.config_file.read_text() + "".join(tables))
    a.execute("DELETE FROM orders WHERE id = 1")
    b.execute("DELETE FROM orders WHERE id = 2")
    sites.wait_for_rows(AMOUNTS, [(3, 30)])


def test_many_inserts_keep_each_rows_version_and_find_the_rows_that_are_there(site, postgres_shop, postgres_replica):
    a, b = postgres_shop, postgres_replica
    b.execute(orders.SCHEMA, "INSERT INTO orders VALUES (1000, 0, 0, 'there before')")
    sites = Sites(site, a, b).settle()
    for turn in range(2):  # The second meets the versions of the first.
        for key in range(200):
            for database in (a, b) if key % 2 else (b, a):
                database.execute(f"INSERT INTO orders VALUES ({key}, 0, {turn}, '{database.name}')")
        a.execute(
            f"INSERT INTO orders SELECT n, 0, 0, 'a' FROM generate_series({1000 + 500 * turn}, {1499 + 500 * turn}) n"
        )
        rows = sites.settle().rows("SELECT id, secret FROM orders")
        assert rows[:200] == [(key, (b if key % 2 else a).name) for key in range(200)]
        assert {secret for _, secret in rows[200:]} == {"a"}
        a.execute("DELETE FROM orders WHERE id < 200")
        sites.settle()
    a.execute(*(f"INSERT INTO orders VALUES ({key}, 0, 0, '')" for key in range(5000, 5100)))
    sites.settle()
    made, applied = (
        {line["after"]["id"]: line for line in site.tail(name) if line["type"] == "create"} for name in "ab"
    )
    times = [applied[key]["origin"]["time"] for key in range(5000, 5100)]
    assert times == sorted(set(times)) and all("origin" not in made[key] for key in range(5000, 5100))
