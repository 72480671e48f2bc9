from tests.support import orders
from tests.support.databases import same_rows, writing
from tests.support.replicas import same_table
from tests.support.site import local_source, wait_for


def test_lists_differing_keys_and_repairs_them(site, any_shop, replica):
    any_shop.execute(
        "CREATE TABLE bag (n integer); INSERT INTO bag VALUES (1), (1); CREATE TABLE lost (n integer); INSERT INTO lost VALUES (1)"
    )
    orders.insert(any_shop, 1, 2, 3)
    site.launch(any_shop)
    site.sync_to(replica)
    verify = ("dbclient", "verify", "shop", "--to", replica.url)
    assert "compared 6 rows in 3 tables" in site.run(*verify)
    replica.execute(
        "DELETE FROM orders WHERE id = 1; UPDATE orders SET secret = NULL WHERE id = 2; INSERT INTO orders (id) VALUES (9); INSERT INTO bag VALUES (1); DROP TABLE lost"
    )
    orders.insert(any_shop, 4)
    assert site.fail(1, *verify).splitlines()[:-1] == [
        "bag: extra n = 1",
        "lost: missing n = 1",
        "orders: missing id = 1",
        "orders: different id = 2",
        "orders: extra id = 9",
    ]
    assert replica.rows("SELECT id FROM orders WHERE id = 4") == [], "verify alone changes nothing"
    assert "mended 5 differences" in site.run(*verify, "--repair")
    assert "applied 0 updates" in site.sync_to(replica)
    for table in ("orders", "bag", "lost"):
        same_table(any_shop, replica, table)


def test_through_a_filter_while_writes_and_a_sync_go_on(site, postgres_shop, replica):
    orders.insert(postgres_shop, -1)
    site.launch(postgres_shop, more=local_source("west", orders.WEST))
    site.sync_to(replica, source="west")
    client = site.start("dbclient", "sync", "west", "--to", replica.url)
    verify = ("dbclient", "verify", "west", "--to", replica.url)
    with writing(postgres_shop, orders.churn) as wait_for_writes:
        for _ in range(4):
            wait_for_writes(50)
            site.run(*verify)
        replica.execute("DELETE FROM orders WHERE id = -1")
        assert "orders: missing id = -1" in site.fail(1, *verify)
        site.run(*verify, "--repair")
        wait_for_writes()
    wait_for(lambda: sorted(replica.rows("SELECT * FROM orders")) == sorted(postgres_shop.rows(orders.WEST)))
    assert client.running()
    same_rows(replica.rows("SELECT * FROM orders"), postgres_shop.rows(orders.WEST))
