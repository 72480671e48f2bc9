import signal

import pytest

from tests.support import orders
from tests.support.site import ids, local_source, location, updates, wait_for

DEFAULTS = {
    "audit_blocks": 100,
    "updates": 100000,
    "transactions": 0,
    "seconds": 5,
    "every_quiet_point": False,
    "long_transactions": False,
}


def groups(lines):
    """How many updates come before each checkpoint."""
    sizes = [0]
    for line in lines[1:]:
        if line["type"] == "checkpoint":
            sizes.append(0)
        else:
            sizes[-1] += 1
    assert sizes.pop() == 0, "updates after the last checkpoint"
    return sizes


def write_blocks(site, database, sizes):
    """One transaction an audit block."""
    for number, size in enumerate(sizes):
        orders.insert(database, *range(number * 100, number * 100 + size))
        site.tail("shop", start="latest")
    site.wait_until_cached()


def test_each_threshold_commits_at_the_first_quiet_point_after_it(site, shop):
    site.launch(shop)
    write_blocks(site, shop, [3] * 7)
    for words, expected in [
        ((), [21]),
        (("--checkpoint-updates", 7), [9, 9, 3]),
        (("--checkpoint-updates", 6), [6, 6, 6, 3]),
        (("--checkpoint-transactions", 4), [12, 9]),
        (("--checkpoint-audit-blocks", 3), [9, 9, 3]),
        (("--checkpoint-audit-blocks", 5, "--checkpoint-updates", 4), [6, 6, 6, 3]),
        (("--checkpoint-audit-blocks", 0, "--checkpoint-updates", 0), [21]),
        (("--checkpoint-every-quiet-point",), [3] * 7),
    ]:
        assert groups(site.tail("shop", "--checkpoints", *words)) == expected, words


def test_seconds_count_the_time_spent_replicating(site, postgres):
    postgres.execute("CREATE TABLE t (id int, v text)")
    site.launch(postgres)
    row = "INSERT INTO t SELECT 1, string_agg(md5(random()::text), '') FROM generate_series(1, 8000)"
    postgres.execute(*[row] * 200)
    site.wait_until_cached()
    with site.grpc() as client:
        stream = client.deliveries("shop", checkpoint={"seconds": 1, "audit_blocks": 0})
        first = next(stream)
        wait_for(lambda: "stalled" in [client["state"] for client in site.source_status("shop")["clients"]])
        assert sum(len(message.checkpoints) for message in [first, *stream]) >= 2
        assert (
            sum(
                len(message.checkpoints)
                for message in client.deliveries("shop", checkpoint={"seconds": 0, "audit_blocks": 0})
            )
            == 1
        )


def test_running_out_commits_but_changing_file_does_not(site, shop):
    site.launch(shop)
    orders.fill_files(site, shop, 3)
    site.wait_until_cached()
    assert groups(site.tail("shop", "--checkpoints")) == [3]
    client = site.follow("shop", start="latest")
    orders.insert(shop, 9)
    wait_for(lambda: [line["type"] for line in client.lines()[-2:]] == ["create", "checkpoint"])


@pytest.mark.parametrize("cache", ["", None], ids=["cached", "uncached"])
def test_transactions_outside_the_source_are_not_counted(site, postgres_shop, cache):
    site.launch(postgres_shop, more=local_source("west", orders.WEST, cache=cache))
    for key in range(12):
        orders.insert(postgres_shop, key, region=3 if key % 2 else 4)
    site.wait_until_cached("shop" if cache is None else "west")
    assert groups(site.tail("west", "--checkpoints", "--checkpoint-transactions", 2)) == [2, 2, 2]


def test_client_is_told_what_was_granted(site, shop):
    rules = """
        [source.shop.checkpoint]
        updates = { default = 1000, min = 10, max = 5000 }
        audit_blocks = { max = 50 }
        every_quiet_point = { default = true, locked = true }
        long_transactions = { default = true }
    """
    own = local_source("own") + "[source.own.checkpoint]\nevery_quiet_point = { default = false, locked = true }\n"
    site.launch(shop, more=rules + local_source("heir") + own + local_source("x", cache=None))
    granted = lambda *words, source="shop": site.tail(source, "--checkpoints", *words)[0]["checkpoint"]
    configured = DEFAULTS | {"updates": 1000, "audit_blocks": 50, "every_quiet_point": True, "long_transactions": True}
    assert granted() == granted(source="heir") == configured
    assert granted("--server", f"127.0.0.1:{site.host_port}") == DEFAULTS
    assert [granted("--checkpoint-updates", wanted)["updates"] for wanted in (0, 9, 77, 5001)] == [10, 10, 77, 5000]
    assert granted("--checkpoint-audit-blocks", 0)["audit_blocks"] == 0
    assert granted("--checkpoint-every-quiet-point=false", "--checkpoint-long-transactions=false") == configured | {
        "long_transactions": False
    }
    assert granted("--checkpoint-every-quiet-point", source="own") == configured | {"every_quiet_point": False}


@pytest.mark.parametrize("source", ["shop", "west"])
def test_long_transaction_is_split_only_on_request_and_resumes_exactly(site, postgres_shop, source):
    site.launch(postgres_shop, more=local_source("west", "SELECT id FROM orders WHERE region = 3"))
    postgres_shop.execute("INSERT INTO orders SELECT i, 3 + i % 2 FROM generate_series(1, 40000) i")
    site.wait_until_cached(source)
    total = 40000 if source == "shop" else 20000
    assert groups(site.tail(source, "--checkpoints", "--checkpoint-updates", 7000)) == [total]
    lines = site.tail(source, "--checkpoints", "--checkpoint-updates", 7000, "--checkpoint-long-transactions")
    assert groups(lines) == [7000] * (total // 7000) + [total % 7000]
    assert site.tail(source, start=lines[7001]["location"]) == updates(lines)[7000:]


def test_until_by_file_location_and_time(site, postgres_shop):
    site.launch(postgres_shop)
    orders.fill_files(site, postgres_shop, 2)
    ((between,),) = postgres_shop.rows("SELECT clock_timestamp()")
    orders.insert(postgres_shop, 3, 4)
    orders.insert(postgres_shop, 5)
    lines = site.tail("shop")

    def until(limit):
        client = site.start("dbclient", "tail", "shop", "--from", "earliest", "--until", limit)
        assert client.wait() == 0
        return ids(client.lines())

    assert until(1) == [1]
    assert until(between.isoformat()) == [1, 2]
    assert until(lines[2]["location"]) == [1, 2]
    assert until(lines[3]["location"]) == [1, 2, 3, 4], "a transaction is never cut"
    ((soon,),) = postgres_shop.rows("SELECT clock_timestamp() + interval '0.3 s'")
    assert until(soon.isoformat()) == [1, 2, 3, 4, 5]
    waiting = site.follow("shop", "--until", 3)
    orders.insert(postgres_shop, 6)
    site.close_file()
    orders.insert(postgres_shop, 7)
    assert waiting.wait() == 0 and ids(waiting.lines()) == [1, 2, 3, 4, 5, 6]


def test_stopping_the_director_ends_streams_at_a_quiet_point(site, postgres_shop):
    director = site.launch(postgres_shop)
    postgres_shop.execute("INSERT INTO orders SELECT i, 3, 0, md5(i::text) FROM generate_series(1, 60000) i")
    site.wait_until_cached()
    with site.grpc() as client:
        stream = client.call("Follow", source="shop", origin="ORIGIN_EARLIEST")
        received = [next(message for message in stream if message.updates)]
        director.process.send_signal(signal.SIGTERM)
        with pytest.raises(Exception, match="stopping"):
            for message in stream:
                received.append(message)
    assert sum(len(message.updates) for message in received) == 60000
    last = received[-1].checkpoints[-1].location
    assert (last.afn, last.absn, last.index) == location(site.source_status("shop")["end"])
    assert director.wait() == 0
