import hmac
import json

import pytest

from tests.support import orders
from tests.support.databases import Sqlite, same_rows
from tests.support.site import ids, local_source, location, wait_for

BOTH = local_source("cached", orders.WEST, settings='key = "k"') + local_source(
    "uncached", orders.WEST, cache=None, settings='key = "k"'
)


def test_rows_crossing_the_filter_become_creates_and_deletes(site, any_shop):
    site.launch(any_shop, more=BOTH)
    orders.insert(any_shop, 1)
    for change in ("region = 4", "amount = 5", "region = 3", "secret = 'other'", "amount = 6", "region = NULL"):
        any_shop.execute(f"UPDATE orders SET {change}")
    site.wait_until_cached("cached")
    lines = site.tail("cached")
    row = lambda amount: {"id": 1, "region": 3, "amount": amount}
    assert [(line["type"], line.get("before"), line.get("after")) for line in lines] == [
        ("create", None, row(10)),
        ("delete", row(10), None),
        ("create", None, row(5)),
        ("modify", row(5), row(6)),
        ("delete", row(6), None),
    ]
    assert site.tail("uncached") == lines
    assert {line["location"] for line in lines} < {line["location"] for line in site.tail("shop")}


def test_cached_and_uncached_give_the_same_updates_from_any_location(site, postgres_shop):
    site.launch(postgres_shop, host='audit_file_size = "2KiB"', more=BOTH)
    postgres_shop.execute(*map(orders.churn, range(600)))
    site.wait_until_cached("cached")
    lines = site.tail("cached")
    assert len(lines) > 200 and len(site.afns("cached")) > 2
    for start in range(0, len(lines), 61):
        for source in ("cached", "uncached"):
            assert site.tail(source, start=lines[start]["location"]) == lines[start:]


@pytest.mark.parametrize("source", ["cached", "uncached"])
def test_nothing_from_outside_the_filter_reaches_a_client(site, shop, source):
    shop.execute("CREATE TABLE hidden_table (hidden_column); INSERT INTO hidden_table VALUES ('hidden')")
    orders.insert(shop, 1)
    site.launch(shop, more=BOTH)
    orders.insert(shop, 2)
    shop.execute("INSERT INTO orders VALUES (3, 4, 0, 'hidden')")
    shop.execute("INSERT INTO hidden_table VALUES ('hidden'); ALTER TABLE hidden_table ADD hidden_too")
    site.wait_until_cached("cached")
    with site.grpc("k") as client:
        sent = [
            client.call("ListSources"),
            client.call("Describe", source=source),
            *client.call("Layouts", source=source),
        ]
        for form in ("FORMAT_ROWS", "FORMAT_FRAMES"):
            sent += [*client.deliveries(source, format=form), *client.call("Extract", source=source, format=form)]
    wire = b"".join(message.SerializeToString() for message in sent)
    assert b"region" in wire
    for name in (b"hidden", b"secret", b"shop"):
        assert name not in wire
    assert ids(site.tail(source, start="clone")) == [1, 2]


def test_quiet_filter_still_advances(site, shop):
    site.launch(shop, more=BOTH)
    clients = [site.follow(source) for source in ("cached", "uncached")]
    orders.insert(shop, 1, region=4)
    (skipped,) = site.tail("shop")
    for client in clients:
        wait_for(
            lambda client=client: location(client.lines()[-1].get("location", "0")) > location(skipped["location"])
        )
        assert ids(client.lines()) == []


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ("SELECT id FROM ordres", "there is no data set ordres (the source has orders), at character 16"),
        (
            "SELECT id, colour FROM orders",
            "orders has no column colour (it has id, region, amount, secret), at character 12",
        ),
        ('SELECT "ID" FROM orders', "has no column ID"),
        ("SELECT amount FROM orders", "must include id, which is in the key"),
        ("SELECT id FROM orders WHERE secret > 3", "> does not apply to text and integer, at character 36"),
        ("SELECT id FROM orders WHERE region = 'x'", "this is not a valid bigint, at character 38"),
    ],
)
def test_filter_that_does_not_fit_is_refused_and_the_others_go_on(site, shop, select, message):
    site.launch(
        shop, more=local_source("bad", select, settings='key = "k"') + local_source("good", "SELECT ID FROM Orders")
    )
    assert message in site.fail(2, "dbenterprise", "check")
    assert message in site.fail(2, "dbclient", "tail", "bad", "--once")
    for name in ("orders", "secret", "region"):
        assert name not in site.fail(2, "dbclient", "tail", "bad", "--once", "--key", "k")
    orders.insert(shop, 1)
    assert ids(site.tail("good")) == [1]


@pytest.mark.parametrize("source", ["cached", "uncached"])
def test_dropped_column_stops_that_source_until_it_is_back(site, postgres_shop, source):
    site.launch(postgres_shop, more=BOTH + local_source("other", "SELECT id FROM orders"))
    orders.insert(postgres_shop, 1, 2)
    site.sync(source)
    client = site.follow(source)
    postgres_shop.execute("ALTER TABLE orders RENAME region TO area", "DELETE FROM orders WHERE id = 1")
    assert client.wait() == 2
    assert "orders has no column region" in client.err.read_text()
    assert ids(site.tail("other")) == [1, 2, 1]
    postgres_shop.execute("ALTER TABLE orders RENAME area TO region")
    same_rows(Sqlite(site.sync(source)).rows("SELECT * FROM orders"), postgres_shop.rows(orders.WEST))


def test_filter_on_a_new_column_clones_afresh(site, postgres_shop):
    orders.insert(postgres_shop, 1, 2)
    site.launch(postgres_shop)
    site.sync("shop")
    postgres_shop.execute("ALTER TABLE orders ADD flag int", "UPDATE orders SET flag = 1 WHERE id = 1")
    site.tail("shop")
    site.configure(postgres_shop, more=local_source("unflagged", "SELECT id FROM orders WHERE flag IS NULL"))
    assert Sqlite(site.sync("unflagged")).rows("SELECT * FROM orders") == [(2,)]


def test_others_passes_the_data_sets_without_a_select(site, shop):
    shop.execute("CREATE TABLE notes (id INTEGER PRIMARY KEY)")
    site.launch(shop, more=local_source("west", orders.WEST, settings='others = "all"') + local_source("whole"))
    shop.execute("INSERT INTO notes VALUES (7); INSERT INTO orders (id, region) VALUES (1, 3), (2, 4)")
    assert ids(site.tail("west")) == [7, 1]
    assert site.tail("whole") == site.tail("shop")
    described = json.loads(site.run("dbclient", "describe", "west", "--json"))
    assert [len(dataset["columns"]) for dataset in described["datasets"]] == [1, 3]


def test_rows_that_a_select_holds_back_stay_back_under_another_name(site, any_shop):
    site.launch(any_shop, more=local_source("west", "SELECT id FROM orders", settings='others = "all"'))
    orders.insert(any_shop, 1)
    site.wait_until_cached("west")
    any_shop.execute(
        f"BEGIN; ALTER TABLE orders RENAME TO earlier; {orders.SCHEMA.replace(' PRIMARY KEY', '')}; CREATE TABLE fresh (id int); COMMIT"
    )
    site.tail("shop")
    any_shop.execute("ALTER TABLE earlier RENAME TO oldest")
    lines = site.tail("west") + site.tail("west", start="clone")
    assert {line["dataset"] for line in lines} == {"orders", "fresh"}


def test_detached_partition_of_a_filtered_table_stays_back(site, postgres):
    postgres.execute(
        "CREATE TABLE t (id int, secret text) PARTITION BY LIST (id); CREATE TABLE t4 PARTITION OF t FOR VALUES IN (4); INSERT INTO t VALUES (4, 'hidden')"
    )
    site.launch(postgres, more=local_source("west", "SELECT id FROM t WHERE id = 3", settings='others = "all"'))
    postgres.execute("ALTER TABLE t DETACH PARTITION t4")
    assert "hidden" in json.dumps(site.tail("shop")) and "hidden" not in json.dumps(site.tail("west"))


def test_aliases_casts_and_masks(site, any_shop, replica):
    select = "SELECT hash(id) AS who, last(secret, 3), amount::text AS label, CAST(amount / 3.0 AS numeric(6,1)) third, region AS area FROM orders"
    site.env["MASK"] = "pepper"
    orders.insert(any_shop, 1, 2)
    site.launch(any_shop, more=local_source("masked", select, settings='mask_key = "env:MASK"'))
    site.sync_to(replica, source="masked")
    any_shop.execute(
        "UPDATE orders SET secret = 'other' || secret; UPDATE orders SET secret = 'abcdé' WHERE id = 1; DELETE FROM orders WHERE id = 2"
    )
    assert [line["type"] for line in site.tail("masked")] == ["modify", "delete"]
    site.sync_to(replica, source="masked")
    who = hmac.new(b"pepper", b"1", "sha256").hexdigest()
    assert replica.rows("SELECT who, secret, label, CAST(third AS text), area FROM orders") == [
        (who, "cdé", "10", "3.3", 3)
    ]
