import csv
import json

import pytest

from tests.support import orders
from tests.support.databases import writing
from tests.support.replicas import same_table
from tests.support.site import local_source, wait_to_grow


def sync(site, kind, *words):
    return site.run("dbclient", "sync", "shop", "--to", f"{kind}:out", "--once", *words)


def records(file):
    with file.open(newline="") as text:
        return list(csv.DictReader(text)) if file.suffix == ".csv" else [json.loads(line) for line in text]


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_each_update_once_after_kills_and_a_torn_line(site, postgres_shop, kind):
    site.launch(postgres_shop)
    sync(site, kind)
    file = site.folder / "out" / f"orders.{kind}"
    with writing(postgres_shop, orders.churn):
        for _ in range(4):
            client = site.start("dbclient", "sync", "shop", "--to", f"{kind}:out")
            wait_to_grow(lambda: file.stat().st_size, 2000)
            client.kill()
            with file.open("a") as torn:
                torn.write("create,1:")
    sync(site, kind)
    expected = site.tail("shop")
    if kind == "jsonl":
        assert records(file) == expected
    else:
        assert [(row["_update_type"], row["_location"]) for row in records(file)] == [
            (line["type"], line["location"]) for line in expected
        ]


def test_csv_tells_null_from_empty_and_runs_no_formula(site, sqlite):
    sqlite.execute('CREATE TABLE "../a/b" (id INTEGER PRIMARY KEY, "=x")')
    values = "(1, NULL), (2, ''), (3, '=1+1'), (4, ' @SUM(A1)'), (5, -5), (6, '-5'), (7, 'a;=1' || char(10) || '\"')"
    sqlite.execute(f'INSERT INTO "../a/b" VALUES {values}')
    site.launch(sqlite)
    site.run("dbclient", "snapshot", "shop", "--to", "csv:out")
    (file,) = (site.folder / "out").glob("*.csv")
    assert file.read_text() == 'id,"\'=x"\n1,\n2,""\n3,"\'=1+1"\n4,"\' @SUM(A1)"\n5,-5\n6,"\'-5"\n7,"a;=1\n"""\n'
    site.run("dbclient", "snapshot", "shop", "--to", "csv:raw", "--raw-csv")
    assert "3,=1+1\n" in (site.folder / "raw" / file.name).read_text()


def test_csv_key_change_and_new_layout(site, postgres_shop):
    orders.insert(postgres_shop, 1)
    site.launch(postgres_shop)
    sync(site, "csv")
    postgres_shop.execute("UPDATE orders SET id = 2", "ALTER TABLE orders ADD extra int; UPDATE orders SET extra = 7")
    sync(site, "csv")
    assert [(row["_update_type"], row["id"]) for row in records(site.folder / "out" / "orders.csv")] == [
        ("extract", "1"),
        ("delete", "1"),
        ("create", "2"),
    ]
    assert [(row["_update_type"], row["extra"]) for row in records(site.folder / "out" / "orders~2.csv")] == [
        ("modify", "7")
    ]


def test_file_that_the_sync_did_not_create_is_left_alone(site, shop):
    site.launch(shop)
    (site.folder / "out").mkdir()
    (site.folder / "out" / "orders.csv").write_text("mine")
    assert "did not create" in site.fail(1, "dbclient", "sync", "shop", "--to", "csv:out", "--once")
    assert (site.folder / "out" / "orders.csv").read_text() == "mine"


def test_sync_goes_on_from_a_snapshot(site, shop, replica):
    orders.insert(shop, 1)
    site.launch(shop)
    for url in ("jsonl:out", replica.url):
        assert "wrote 1 row in 1 table, as of 1:1:0" in site.run("dbclient", "snapshot", "shop", "--to", url)
    assert records(site.folder / "out" / "orders.jsonl") == [{"id": 1, "region": 3, "amount": 10, "secret": "hidden-1"}]
    orders.insert(shop, 2)
    assert "cloned" not in sync(site, "jsonl") + site.sync_to(replica)
    assert records(site.folder / "out" / "orders~2.jsonl") == site.tail("shop")
    same_table(shop, replica)


def test_snapshot_of_a_database_that_was_never_prepared(site, any_shop, replica):
    orders.insert(any_shop, 1)
    orders.insert(any_shop, 2, region=4)
    site.configure(any_shop, more=local_source("west", orders.WEST))
    site.run("dbclient", "snapshot", "west", "--to", "csv:out")
    assert (site.folder / "out" / "orders.csv").read_text() == "id,region,amount\n1,3,10\n"
    assert "no location" in site.run("dbclient", "snapshot", "shop", "--to", replica.url)
    same_table(any_shop, replica)
    assert "would be run" in site.run("dbserver", "prepare", "shop", "--dry-run")
