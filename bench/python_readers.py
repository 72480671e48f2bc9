"""Run with the Python client on its path. Reads everything one way, and prints the updates and the seconds."""

import json
import os
import sys
import time

import confluent_kafka
import dbenterprise


def ours(method: str, server: str) -> tuple[int, float]:
    with dbenterprise.Client(server, key=os.environ["DBENTERPRISE_KEY"]) as client:
        events = getattr(client, method)("shop", "earliest", once=True)
        count, began = 0, time.perf_counter()
        for event in events:
            count += (
                event.updates.num_rows
                if isinstance(event, dbenterprise.Table)
                else isinstance(event, dbenterprise.Update)
            )
        return count, time.perf_counter() - began


def kafka(server: str, expected: int) -> tuple[int, float]:
    """Timed from its first message."""
    settings = {
        "bootstrap.servers": server,
        "group.id": "bench",
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 1,
        "fetch.wait.max.ms": 10,
    }
    consumer = confluent_kafka.Consumer(settings)
    consumer.assign([confluent_kafka.TopicPartition("updates", 0, confluent_kafka.OFFSET_BEGINNING)])
    count, began = len(consumer.consume(1)), time.perf_counter()
    while count < expected:
        count += sum(
            "type" in json.loads(message.value()) for message in consumer.consume(min(10_000, expected - count))
        )
    return count, time.perf_counter() - began


if __name__ == "__main__":
    way, address, updates = sys.argv[1:]
    print(*(kafka(address, int(updates)) if way == "kafka" else ours(way, address)))
