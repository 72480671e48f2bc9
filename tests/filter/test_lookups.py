"""A replica of a filter with a lookup equals the same query on the database."""

import os
import random

import pytest

from tests.support.databases import Sqlite, same_rows, writing
from tests.support.site import local_source, wait_for

SCHEMA = """
    CREATE TABLE trades (id integer PRIMARY KEY, symbol text, price integer);
    CREATE TABLE subscriptions (id integer PRIMARY KEY, customer text, symbol text);
    INSERT INTO trades VALUES (1, 'A', 10), (2, 'B', 20), (3, 'B', 30), (4, NULL, 40);
    INSERT INTO subscriptions VALUES (1, 'acme', 'A'), (2, 'other', 'B'), (3, 'acme', NULL)"""
LOOKUP = "symbol IN (SELECT symbol FROM subscriptions WHERE customer = {})"
ACME = "SELECT id, price FROM trades WHERE " + LOOKUP.format("'acme'")


@pytest.fixture
def market(any_shop):
    any_shop.execute(SCHEMA)
    return any_shop


def assert_equal(site, database, source, query):
    replica = Sqlite(site.sync(source))
    assert replica.tables() == ["trades"]
    same_rows(replica.rows("SELECT id, price FROM trades"), database.rows(query))


def test_a_subscription_sends_its_rows_and_takes_them_back(site, market):
    site.launch(market, more=local_source("acme", ACME))
    assert_equal(site, market, "acme", ACME)
    for statement in (
        "INSERT INTO subscriptions VALUES (4, 'acme', 'B')",
        "INSERT INTO subscriptions VALUES (5, 'acme', 'B')",
        "DELETE FROM subscriptions WHERE id = 4",
        "UPDATE trades SET price = 21 WHERE id = 2",
        "UPDATE subscriptions SET customer = 'other' WHERE id = 5",
    ):
        market.execute(statement)
        assert_equal(site, market, "acme", ACME)
    sent = [
        (line["type"], line.get("after") or line["before"]) for line in site.tail("acme") if line["type"] != "layout"
    ]
    assert [kind for kind, _ in sent] == ["create", "create", "modify", "delete", "delete"]
    assert sorted(row["price"] for _, row in sent) == [20, 21, 21, 30, 30]
    assert "subscriptions" not in site.run("dbclient", "describe", "acme")


def random_changes(rng):
    def change():
        key, symbol = rng.randrange(30), rng.choice(["'A'", "'B'", "'C'", "'D'", "NULL"])
        return rng.choice(
            [
                f"INSERT INTO trades VALUES ({key}, {symbol}, {rng.randrange(100)}) ON CONFLICT DO NOTHING",
                f"UPDATE trades SET symbol = {symbol} WHERE id = {key}",
                f"UPDATE trades SET price = (price + 7) % 100 WHERE id % 5 = {key % 5}",
                f"DELETE FROM trades WHERE id = {key}",
                f"INSERT INTO subscriptions VALUES ({key % 6}, 'acme', {symbol}) ON CONFLICT DO NOTHING",
                f"UPDATE subscriptions SET symbol = {symbol}, customer = '{rng.choice(['acme', 'other'])}' WHERE id = {key % 6}",
                f"DELETE FROM subscriptions WHERE id = {key % 6}",
            ]
        )

    return lambda _: f"BEGIN; {'; '.join(change() for _ in range(rng.randint(1, 4)))}; COMMIT"


def test_replicas_equal_their_queries_under_random_changes_and_kills(site, market):
    rng = random.Random(int(os.environ.get("SEED", 1)))
    mixed = (
        "SELECT id, price FROM trades WHERE price > 90 OR price > 10 AND {} AND id IN (SELECT id FROM subscriptions)"
    )
    queries = {"acme": ACME, "mixed": mixed.format(LOOKUP.format("'other'"))}
    site.launch(
        market, host='audit_file_size = "64KiB"', more="".join(local_source(*entry) for entry in queries.items())
    )
    for round_ in range(5):
        with writing(market, random_changes(rng)) as wait_for_more:
            wait_for_more(rng.randrange(20, 150))
            if round_ % 2:
                site.kill_role("cache-shop")
                wait_for_more(20)
        for source, query in queries.items():
            assert_equal(site, market, source, query)
    for source, query in queries.items():
        site.sync(source).unlink()
        assert_equal(site, market, source, query)


def test_either_table_may_be_emptied_or_reshaped(site, postgres):
    postgres.execute(SCHEMA)
    site.launch(postgres, more=local_source("acme", ACME))
    for statement in (
        "SELECT",
        "TRUNCATE subscriptions",
        "INSERT INTO subscriptions VALUES (1, 'acme', 'B')",
        "ALTER TABLE trades ADD COLUMN note text",
        "UPDATE subscriptions SET symbol = 'A'",
        "ALTER TABLE subscriptions ADD COLUMN since integer DEFAULT 1",
        "ALTER TABLE trades ALTER price TYPE bigint USING price * 2",
        "UPDATE subscriptions SET symbol = 'B'",
        "TRUNCATE trades",
        "UPDATE subscriptions SET symbol = 'A'",
    ):
        postgres.execute(statement)
        assert_equal(site, postgres, "acme", ACME)


def test_it_goes_on_when_a_column_that_it_looks_at_is_replaced(site, postgres):
    postgres.execute(SCHEMA)
    site.launch(postgres, more=local_source("acme", ACME))
    assert_equal(site, postgres, "acme", ACME)
    postgres.execute("ALTER TABLE subscriptions DROP customer")
    assert "no column customer" in site.fail(2, "dbclient", "tail", "acme", "--once")
    postgres.execute("ALTER TABLE subscriptions ADD customer text", "UPDATE subscriptions SET customer = 'acme'")
    assert_equal(site, postgres, "acme", ACME)
    postgres.execute("ALTER TABLE subscriptions DROP customer, ADD customer text")
    assert_equal(site, postgres, "acme", ACME)


def test_lost_state_is_built_again(site, shop):
    shop.execute(SCHEMA)
    director = site.launch(shop, more=local_source("acme", ACME))
    assert_equal(site, shop, "acme", ACME)
    director.stop()
    (site.trail("acme") / "lookups.db").write_bytes(b"not a database" * 100)
    shop.execute("INSERT INTO subscriptions VALUES (4, 'acme', 'B')")
    site.start_director()
    wait_for(lambda: "built anew" in site.logs())
    assert_equal(site, shop, "acme", ACME)


def test_one_filter_defines_many_sources(site, shop):
    shop.execute(SCHEMA + "; INSERT INTO subscriptions VALUES (9, 'o''hara', 'B')")
    query = "SELECT id, price FROM trades WHERE " + LOOKUP
    customers = {"one": "acme", "two": "o'hara", "none": "x' OR 'a' = 'a"}
    more = f'[filter.desk]\nselect = ["{query.format(":customer")}"]\n'
    for name, customer in customers.items():
        more += local_source(name, settings=f'filter = "desk"\nparameters = {{ customer = "{customer}" }}')
    site.launch(shop, more=more)
    for name, customer in customers.items():
        assert_equal(site, shop, name, query.format("'" + customer.replace("'", "''") + "'"))


@pytest.mark.parametrize(
    "source, message",
    [
        (local_source("acme", ACME, cache=None), "served from its cache"),
        (local_source("acme", ACME.replace(" IN ", " NOT IN ")), "joined by AND or OR"),
        (local_source("acme", ACME.replace("'acme'", ":customer")), "no value for :customer"),
        (local_source("acme", ACME, settings="parameters = { customer = 1 }"), "no SELECT has :customer"),
        (local_source("acme", settings='filter = "absent"'), "no such [filter.NAME]"),
    ],
    ids=["uncached", "not in", "no value", "unused value", "no filter"],
)
def test_what_cannot_work_is_refused(site, shop, source, message):
    site.configure(shop, more=source)
    assert message in site.fail(2, "dbenterprise", "check")


def test_a_snapshot_of_an_unprepared_database_follows_the_lookup(site, market, tmp_path):
    site.configure(market, more=local_source("acme", ACME))
    replica = Sqlite(tmp_path / "snapshot.db")
    site.run("dbclient", "snapshot", "acme", "--to", replica.url)
    assert replica.rows("SELECT * FROM trades") == [(1, 10)]
