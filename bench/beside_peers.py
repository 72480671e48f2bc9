"""The paths that have a peer."""

import contextlib
import json
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import confluent_kafka

from bench import workloads
from bench.backlog import Backlog, read_all, server_mebibytes
from bench.measure import Sample, alone, compare, figure, median, peak_mebibytes, record, run_together, timed
from tests.support.databases import same_rows
from tests.support.peers import CLASS_PATH, Kafka, java
from tests.support.site import ROOT, local_source, wait_for

FILTERS = [f"region = {n}" for n in range(16)] + [
    f"region = {n % 16} AND entitlements & 3 = {n // 16}" for n in range(64)
]
DIGEST = "SELECT count(*), sum(hashtext(t::text)) FROM {} t"


def capture(server: Any, folder: Path) -> None:
    for name, workload in (
        ("orders", workloads.orders()),
        ("pgbench", workloads.pgbench()),
        ("wide", workloads.wide()),
    ):
        with contextlib.closing(Backlog(server, folder / name, workload).load()) as backlog:
            ours = median(backlog.ours)
            figure(
                f"Cache size, {name}",
                backlog.site.source_status("shop")["bytes"] / ours.updates,
                "bytes an update",
                "45" * (name == "orders"),
            )
            compare(f"Backlog to one client, {name}", ours, "pg_recvlogical", median(backlog.recvlogical), 3)
            if name == "orders":
                over_unix = median(lambda: backlog.ours(unix=True)), median(lambda: backlog.recvlogical(unix=True))
                compare("Backlog to one client, orders, Unix socket", over_unix[0], "pg_recvlogical", over_unix[1])
            if CLASS_PATH.exists():
                compare(f"Backlog to one client, {name}", ours, "Debezium", backlog.debezium_count(ours.updates), 5)


def fan_out(server: Any, folder: Path) -> None:
    with contextlib.closing(Backlog(server, folder, workloads.orders(), FILTERS).load()) as backlog:
        for numbers, goal in ((range(16), 5), (range(16, 80), 15)):
            more = "".join(local_source(f"f{n}", f"SELECT * FROM orders WHERE {FILTERS[n]}") for n in numbers)
            ours = median(lambda numbers=numbers, more=more: backlog.ours([f"f{n}" for n in numbers], more))  # type: ignore[misc]
            compare(
                f"Backlog to {len(numbers)} filtered clients",
                ours,
                f"{len(numbers)} slots",
                backlog.recvlogical([f"rows_{n}" for n in numbers]),
                goal,
            )


def kafka_replay(kafka: Any, topic: str, updates: int, clients: int) -> Sample:
    """The fetch time that Kafka's tool reports, which leaves out joining a group, in the best of its warm rounds."""
    rounds = 8 if clients == 1 else 2
    with timed() as sample:
        (printed,) = run_together(
            sample,
            [java("-Xmx4g", ROOT / "tests/peers/Replay.java", "read", kafka.address, topic, updates, clients, rounds)],
            ROOT,
        )
    rows = [line.split(", ") for line in printed.splitlines() if line.count(", ") == 9]
    assert len(rows) == rounds * clients and all(int(row[4]) >= updates for row in rows), printed
    seconds = min(max(int(row[7]) for row in rows[at : at + clients]) for at in range(0, len(rows), clients)) / 1000
    return Sample(seconds, sample.cpu / rounds, sample.mebibytes + peak_mebibytes(kafka.process.pid), updates * clients)


def replay(server: Any, folder: Path) -> None:
    with contextlib.closing(Backlog(server, folder, workloads.orders(300_000)).load()) as backlog:
        site = backlog.site
        backlog.ours(more=local_source("part", "SELECT * FROM orders WHERE region = 3", cache=None))
        ours = {clients: median(lambda clients=clients: read_all(site, ["shop"] * clients), 5) for clients in (1, 16)}  # type: ignore[misc]
        for clients, sample in ours.items():
            alone(f"Replay, {clients} at a time", sample)
        uncached = median(lambda: read_all(site, ["part"]), 5)
        uncached.updates = ours[1].updates
        compare("An uncached local source, in base updates", uncached, "our replay", ours[1], 0.5)
        if not CLASS_PATH.exists():
            return
        with (folder / "updates.jsonl").open("w") as lines:
            subprocess.run(
                site.command(["dbclient", "tail", "shop", "--from", "earliest", "--once"]),
                cwd=folder,
                stdout=lines,
                check=True,
            )
        site.close()
        with contextlib.closing(Kafka(folder / "kafka")) as kafka:
            for codec in ("none", "lz4"):
                subprocess.run(
                    java(ROOT / "tests/peers/Replay.java", "load", kafka.address, codec, lines.name, codec),
                    check=True,
                    capture_output=True,
                )
            singles = {codec: kafka_replay(kafka, codec, ours[1].updates, 1) for codec in ("none", "lz4")}
            best = min(singles, key=lambda codec: singles[codec].seconds)
            print(f"Kafka is faster with compression.type={best}")
            compare("Replay to 1 client", ours[1], "Kafka", singles[best], 4)
            compare("Replay to 16 clients", ours[16], "Kafka", kafka_replay(kafka, best, ours[1].updates, 16), 4)


def paced(postgres: Any, script: str, rate: int, transactions: int) -> list[Any]:
    file = postgres.server.folder / "script.sql"
    file.write_text(script)
    return [postgres.server.bin / "pgbench", "-n", "-f", file, f"-R{rate}", f"-t{transactions}", postgres.url]


def replay_live(server: Any, folder: Path) -> None:
    with contextlib.closing(Backlog(server, folder, workloads.orders())) as backlog:
        site, postgres = backlog.site, backlog.postgres
        postgres.execute(
            "CREATE SEQUENCE t MINVALUE 0",
            f"CREATE FUNCTION trade() RETURNS void LANGUAGE plpgsql AS $$ DECLARE t bigint = nextval('t'); BEGIN {workloads.order_transaction('t')}; END $$",
        )
        site.start_director()
        subprocess.run(paced(postgres, "SELECT trade()", 1500, 40_000), check=True, capture_output=True)
        site.wait_until_cached()
        figure("Transactions a block, written live", 40_000 / int(site.source_status("shop")["end"].split(":")[1]), "")
        live = median(lambda: read_all(site, ["shop"] * 8), 5)
        backlog.ours()
        compare(
            "Replay of a cache written live, 8 clients",
            live,
            "our replay",
            median(lambda: read_all(site, ["shop"] * 8), 5),
            0.7,
        )


@contextlib.contextmanager
def subscribed(backlog: Backlog, target: Any, options: str, done: str) -> Iterator[Sample]:
    """Times a native subscription from its worker's start until `done` gives a row at the target."""
    backlog.site.close()
    admin = target.as_superuser()
    backlog.subscribe(target, options)
    with contextlib.closing(admin.connect()) as connection:
        cursor = connection.cursor()

        def holds(query: str) -> bool:
            cursor.execute(query)
            return bool(cursor.fetchall())

        wait_for(lambda: holds("SELECT FROM pg_stat_subscription WHERE pid IS NOT NULL"))
        with timed() as sample:
            wait_for(lambda: holds(done), timeout=600)
    yield sample
    admin.execute(
        "ALTER SUBSCRIPTION peer DISABLE", "ALTER SUBSCRIPTION peer SET (slot_name = NONE)", "DROP SUBSCRIPTION peer"
    )


def sync(site: Any, url: str) -> Sample:
    with timed() as sample:
        run_together(sample, [site.command(["dbclient", "sync", "shop", "--to", url, "--once"])], site.folder)
    sample.mebibytes += server_mebibytes(site)
    return sample


def check_equal(backlog: Backlog, target: Any, sample: Sample, updates: int) -> Sample:
    for table in backlog.workload.tables:
        same_rows(backlog.postgres.rows(DIGEST.format(table)), target.rows(DIGEST.format(table)))
    target.as_superuser().execute("CHECKPOINT")
    sample.updates = updates
    return sample


def apply(server: Any, folder: Path) -> None:
    for name, workload in (
        ("orders", workloads.orders()),
        ("pgbench", workloads.pgbench()),
        ("wide", workloads.wide()),
    ):
        with contextlib.closing(Backlog(server, folder / name, workload)) as backlog:
            targets = [server.create_database() for _ in range(3)]
            backlog.site.start_director()
            for target in targets:
                backlog.site.sync_to(target)
            backlog.site.close()
            updates = backlog.load().ours().updates
            samples = [check_equal(backlog, target, sync(backlog.site, target.url), updates) for target in targets]
            ((last_commit,),) = backlog.postgres.rows(
                f"SELECT max(lsn) FROM pg_logical_slot_peek_binary_changes('{backlog.rewind('probe')}', NULL, NULL, 'proto_version', '1', 'publication_names', 'all_rows')"
            )

            def native(backlog: Backlog = backlog, last_commit: str = last_commit, updates: int = updates) -> Sample:
                target = backlog.empty_copy()
                done = f"SELECT FROM pg_replication_origin_status s JOIN pg_subscription p ON external_id = 'pg_' || p.oid WHERE remote_lsn >= '{last_commit}'"
                with subscribed(backlog, target, "copy_data = false", done) as sample:
                    return check_equal(backlog, target, sample, updates)

            compare(f"Cache to a PostgreSQL replica, {name}", median(samples.pop), "a subscription", median(native), 2)


def clone(server: Any, folder: Path, rows: int = 5_000_000) -> None:
    create = workloads.ORDERS_TABLE + ";" + workloads.order_rows("0", rows, "now() + id * interval '1 s'") + "; ANALYZE"
    workload = workloads.Workload(["orders"], lambda postgres: postgres.execute(create), lambda _: None)
    with contextlib.closing(Backlog(server, folder, workload).load()) as backlog:
        site = backlog.site
        backlog.workload = workloads.orders()
        site.start_director()
        site.run("dbclient", "tail", "shop", "--from", "clone", "--once", "--format", "count")

        def into_new(fill: Callable[[Any], Sample], make: Callable[[], Any]) -> Sample:
            target = make()
            sample = check_equal(backlog, target, fill(target), rows)
            target.execute("DROP TABLE orders")
            return sample

        def native(target: Any) -> Sample:
            with subscribed(
                backlog,
                target,
                "copy_data = true",
                "SELECT FROM pg_subscription_rel WHERE srsubstate IN ('f', 's', 'r')",
            ) as sample:
                return sample

        def bare(target: Any) -> Sample:
            load = f"\\copy orders FROM '{folder}/rows' (FORMAT binary)"
            with timed() as sample:
                target.psql(
                    "-c",
                    "ALTER TABLE orders DROP CONSTRAINT orders_pkey",
                    "-c",
                    load,
                    "-c",
                    "ALTER TABLE orders ADD PRIMARY KEY (id)",
                )
            return sample

        ours = median(lambda: into_new(lambda target: sync(site, target.url), server.create_database))
        compare(
            "Clone into PostgreSQL",
            ours,
            "a subscription's first copy",
            median(lambda: into_new(native, backlog.empty_copy)),
            1.3,
        )
        backlog.postgres.psql("-c", f"\\copy orders TO '{folder}/rows' (FORMAT binary)")
        compare("Clone into PostgreSQL", ours, "bare COPY from a file", into_new(bare, backlog.empty_copy))


def delays(backlog: Backlog, sent_times: Iterator[float]) -> tuple[float, float]:
    """The median and the 99th percentile in milliseconds, of 15,000 transactions after 10,000 to warm up."""
    seen: list[float] = []

    def receive() -> None:
        for sent in sent_times:
            seen.append(time.time() - sent)
            if len(seen) == 25_000:
                return

    reader = threading.Thread(target=receive, daemon=True)
    reader.start()
    script = "INSERT INTO pings VALUES (extract(epoch FROM clock_timestamp()))"
    subprocess.run(paced(backlog.postgres, script, 1000, 25_000), check=True, capture_output=True)
    reader.join(60)
    assert len(seen) == 25_000
    cuts = statistics.quantiles(seen[10_000:], n=100)
    return cuts[49] * 1000, cuts[98] * 1000


def latency(server: Any, folder: Path) -> None:
    workload = workloads.Workload(
        ["pings"], lambda postgres: postgres.execute("CREATE TABLE pings (sent float8)"), lambda _: None
    )
    with contextlib.closing(Backlog(server, folder, workload)) as backlog:
        site = backlog.site
        site.start_director()
        with subprocess.Popen(site.command(["dbclient", "tail", "shop"]), cwd=folder, stdout=subprocess.PIPE) as client:
            wait_for(lambda: site.served_from("shop") == ["base cache"])
            ours = delays(backlog, (json.loads(line)["after"]["sent"] for line in client.stdout or []))
            client.terminate()
        figure("Commit to client, median", ours[0], "ms")
        figure("Commit to client, p99", ours[1], "ms")
        if not CLASS_PATH.exists():
            return
        backlog.postgres.execute(
            f"SELECT pg_replication_slot_advance('start_{backlog.postgres.name}', pg_current_wal_flush_lsn())"
        )
        with contextlib.closing(Kafka(folder / "kafka")) as kafka, backlog.debezium(kafka.address, poll_interval_ms=1):
            backlog.postgres.execute("INSERT INTO pings VALUES (0)")
            settings = {
                "bootstrap.servers": kafka.address,
                "group.id": "bench",
                "fetch.wait.max.ms": 10,
                "topic.metadata.refresh.interval.ms": 500,
            }
            consumer = confluent_kafka.Consumer(settings)
            wait_for(lambda: "shop.public.pings" in consumer.list_topics(timeout=30).topics, timeout=120)
            consumer.assign([confluent_kafka.TopicPartition("shop.public.pings", 0, 0)])
            assert not consumer.poll(60).error()
            theirs = delays(backlog, (json.loads(consumer.poll().value())["after"]["sent"] for _ in iter(int, 1)))
            consumer.close()
        figure("Commit to client through Debezium and Kafka, median", theirs[0], "ms")
        figure(
            "Commit to client through Debezium and Kafka, p99",
            theirs[1],
            "ms",
            f"4x ours; it is {theirs[1] / ours[1]:.2f}x",
        )
        record("Commit to client, p99 / Debezium and Kafka", ratio=theirs[1] / ours[1], goal=4)
