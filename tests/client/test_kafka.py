import contextlib
import json
import os

import confluent_kafka
import pytest

from tests.support import orders
from tests.support.databases import same_rows, writing
from tests.support.peers import CLASS_PATH, Debezium, Kafka
from tests.support.site import wait_for

pytestmark = [
    pytest.mark.skipif(not CLASS_PATH.exists(), reason="run ./dev peers for the tests that need Java"),
    pytest.mark.skipif(os.environ.get("SANITIZED") == "thread", reason="TSan crashes in librdkafka's C11 threads"),
]


@pytest.fixture
def kafka(tmp_path):
    with contextlib.closing(Kafka(tmp_path / "kafka")) as broker:
        yield broker


def committed(kafka, topic):
    """Each record's key and value."""
    settings = {
        "bootstrap.servers": kafka.address,
        "group.id": "test",
        "enable.partition.eof": True,
        "enable.auto.commit": False,
    }
    with contextlib.closing(confluent_kafka.Consumer(settings)) as consumer:
        consumer.assign([confluent_kafka.TopicPartition(topic, 0, confluent_kafka.OFFSET_BEGINNING)])
        records = []
        while not (message := consumer.poll(30)).error():
            records.append((json.loads(message.key() or "null"), json.loads(message.value() or "null")))
    return records


def test_every_update_once_through_kills(site, postgres_shop, kafka):
    orders.insert(postgres_shop, -1, -2)
    site.launch(postgres_shop)
    sync = ("dbclient", "sync", "shop", "--to", f"kafka://{kafka.address}")
    wait_for(lambda: site.attempt(*sync, "--once").returncode == 0)
    with writing(postgres_shop, orders.churn) as wait_for_writes:
        for _ in range(4):
            client = site.start(*sync)
            wait_for(lambda: site.served_from("shop"))
            wait_for_writes(100)
            client.kill()
            wait_for(lambda: not site.served_from("shop"))
    site.run(*sync, "--once")
    records = committed(kafka, "shop.public.orders")
    locations = [value["source"]["location"] for _, value in records if value and value["op"] != "r"]
    assert locations == [line["location"] for line in site.tail("shop")]
    compacted = {key["id"]: value for key, value in records}
    same_rows(
        [tuple(value["after"].values()) for value in compacted.values() if value],
        postgres_shop.rows("SELECT * FROM orders"),
    )


def test_envelope_is_debeziums_field_by_field(site, postgres, kafka, tmp_path):
    postgres.execute(
        "CREATE TYPE mood AS ENUM ('glad'); CREATE TABLE t (id int PRIMARY KEY, flag bool, small int2, big int8, price numeric(8,2), "
        "odd numeric, f4 real, f8 float8, note text, padded char(3), raw bytea, day date, clock time, ms time(3), stamp timestamp, "
        "short timestamp(3), zoned timestamptz, u uuid, doc jsonb, m mood); CREATE TABLE bag (v int); CREATE PUBLICATION theirs FOR TABLE t, bag"
    )
    values = (
        "true, -3, 9007199254740993, 9.5, 'NaN', 0.1, 1e100, 'é\"', 'a', '\\x00ff', '1969-12-31', '01:02:03.000004', '01:02:03.5', "
        "'2026-01-02 03:04:05.000006', '2026-01-02 03:04:05.007', '2026-01-02 03:04:05.5+01', gen_random_uuid(), '{\"a\": 1}', 'glad'"
    )
    postgres.execute(f"INSERT INTO t VALUES (1, {values})")
    site.launch(postgres)
    sync = ("dbclient", "sync", "shop", "--to", f"kafka://{kafka.address}", "--once")
    wait_for(lambda: site.attempt(*sync).returncode == 0)
    with contextlib.closing(Debezium(tmp_path, postgres, "theirs", f"theirs_{postgres.name}", "print")) as debezium:
        wait_for(debezium.lines, timeout=120)
        postgres.execute(
            f"INSERT INTO t VALUES (2, {values}); INSERT INTO t (id) VALUES (3); UPDATE t SET price = 10.5 WHERE id = 2",
            "UPDATE t SET id = 4 WHERE id = 1; DELETE FROM t WHERE id = 3; INSERT INTO bag VALUES (1); UPDATE bag SET v = 2",
            "TRUNCATE t",
        )
        wait_for(lambda: '"op":"t"' in debezium.lines()[-1])
        theirs = [line.split("\t") for line in debezium.lines()]
    site.run(*sync)

    for table in ("t", "bag"):
        topic = f"shop.public.{table}"
        expected = [(json.loads(key), json.loads(value)) for name, key, value in theirs if name == topic]
        records = committed(kafka, topic)
        assert [key for key, _ in records] == [key for key, _ in expected]
        for (_, ours), (_, real) in zip(records, expected, strict=True):
            assert (ours is None) == (real is None)
            if ours is None:
                continue
            assert ours.keys() == real.keys()
            assert ours["source"].keys() - {"location"} == real["source"].keys()
            for field in ("before", "after", "op", "transaction"):
                assert ours[field] == real[field]
            for field in (
                "connector",
                "name",
                "schema",
                "table",
                *(["ts_ms", "ts_us", "ts_ns", "snapshot"] if real["op"] != "r" else []),
            ):
                assert ours["source"][field] == real["source"][field], field
    printed = site.tail("shop", "--format", "debezium")
    sent = [value for _, value in committed(kafka, "shop.public.t") if value and value["op"] != "r"]
    assert [(line["op"], line["after"]) for line in printed if line["source"]["table"] == "t"] == [
        (value["op"], value["after"]) for value in sent
    ]
