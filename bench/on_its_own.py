"""Limits, other interfaces and scale, which have no peer."""

import contextlib
import functools
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import workloads
from bench.backlog import Backlog, count_command, read_all
from bench.beside_peers import paced, sync
from bench.measure import Sample, alone, figure, median, peak_mebibytes, process_cpu, run_together, timed
from tests.support import orders
from tests.support.databases import Sqlite
from tests.support.grpc_client import Client
from tests.support.site import Site, local_source, wait_for


def command(site: Any, updates: int, *words: Any) -> Sample:
    with timed() as sample:
        run_together(sample, [site.command(words)], site.folder, keep_output=False)
    sample.updates = updates
    return sample


def long_transaction(server: Any, folder: Path) -> None:
    create = "CREATE TABLE big (id int PRIMARY KEY, v text); ALTER TABLE big ALTER v SET STORAGE PLAIN"
    load = "INSERT INTO big SELECT i, repeat(md5(i::text), 32) FROM generate_series(1, 2000000) i"
    workload = workloads.Workload(
        ["big"], lambda postgres: postgres.execute(create), lambda postgres: postgres.execute(load)
    )
    with contextlib.closing(Backlog(server, folder, workload)) as backlog:
        site = backlog.site
        site.configure(backlog.postgres, more=local_source("part", "SELECT * FROM big WHERE id % 2 = 0"))
        site.start_director()
        targets = [server.create_database().url, "sqlite:replica.db"]
        for url in targets:
            sync(site, url)
        backlog.load()
        clients = [
            count_command(site, "part"),
            *(site.command(["dbclient", "sync", "shop", "--to", url, "--once"]) for url in targets),
        ]
        peaks = {}
        for name, client in zip(("tail", "sync to PostgreSQL", "sync to SQLite"), clients, strict=True):
            sample = Sample()
            run_together(sample, [client], folder)
            peaks[name] = sample.mebibytes
        peaks |= {role: peak_mebibytes(id_) for role, id_ in site.status()["processes"].items()}
        print("   ", {name: round(peak) for name, peak in peaks.items()})
        figure("Memory of any process during a 2 GB transaction", max(peaks.values()), "MiB", "128")


def many_clients(server: Any, folder: Path, count: int = 1000) -> None:
    with contextlib.closing(Backlog(server, folder, workloads.orders())) as backlog, contextlib.ExitStack() as stack:
        site = backlog.site
        site.start_director()
        site.wait_until_cached()
        clients = [
            stack.enter_context(Client(site.port, site.owner_token(), own_connection=True)) for _ in range(count)
        ]
        streams = [
            client.call("Follow", source="shop", origin="ORIGIN_EARLIEST", format="FORMAT_FRAMES") for client in clients
        ]
        wait_for(lambda: len(site.served_from("shop")) == count)
        script = workloads.order_rows("(SELECT count(*) FROM orders)", 10, "now()")
        subprocess.run(paced(backlog.postgres, script, 20, 100), check=True, capture_output=True)
        for stream in streams:
            received = 0
            while received < 1000:
                received += next(stream).update_count
        ids = site.status()["processes"].values()
        cpu, began = process_cpu(ids), time.monotonic()
        time.sleep(10)  # The length of the measurement.
        figure(
            f"Idle CPU of all servers with {count} clients",
            100 * (process_cpu(ids) - cpu) / (time.monotonic() - began),
            "% of a core",
            "2",
        )
        figure(f"Memory of all servers with {count} clients", sum(map(peak_mebibytes, ids)), "MiB", "512")


def interfaces(server: Any, folder: Path) -> None:
    for transactions in (10_000, 100_000):
        with contextlib.closing(Backlog(server, folder / str(transactions), workloads.orders(transactions))) as backlog:
            site = backlog.site
            targets = {
                "SQLite": "sqlite:replica.db",
                "CSV": "csv:csv",
                "JSON lines": "jsonl:jsonl",
                "PostgreSQL": server.create_database().url,
            }
            site.start_director()
            for url in targets.values():
                sync(site, url)
            site.close()
            captured = backlog.load().ours()
            updates = captured.updates
            size = f", {updates:,} updates"
            alone("capture" + size, captured)
            tail = ("dbclient", "tail", "shop", "--from", "earliest", "--once", "--format")
            for form in ("count", "json", "debezium"):
                alone(f"tail as {form}{size}", median(functools.partial(command, site, updates, *tail, form)))
            with site.grpc() as client, timed() as sample:
                request = client.pb.FollowRequest(
                    source="shop", origin="ORIGIN_EARLIEST", until=client.call("Barrier", source="shop").location
                )
                sample.updates = updates * any(
                    list(
                        map(
                            len,
                            client.channel.unary_stream("/dbenterprise.v1.Replication/Follow")(
                                request.SerializeToString(), metadata=client.metadata
                            ),
                        )
                    )
                )
            alone("plain rows over gRPC, not parsed" + size, sample)
            for name, url in targets.items():
                alone(
                    f"sync to {name}{size}", command(site, updates, "dbclient", "sync", "shop", "--to", url, "--once")
                )
            for name in ("SQLite", "PostgreSQL"):
                alone(
                    f"verify {name}, {updates // 2:,} rows",
                    command(site, 0, "dbclient", "verify", "shop", "--to", targets[name]),
                )
            site.close()
            site.use_tls()
            site.start_director()
            alone("tail as count over TLS" + size, median(lambda site=site: read_all(site, ["shop"])))  # type: ignore[misc]


def sqlite_engine(_server: Any, folder: Path) -> None:
    def application(database: Any, first: int, rows: int, transactions: int) -> float:
        with contextlib.closing(database.connect()) as connection, timed() as sample:
            connection.execute("PRAGMA synchronous = NORMAL")
            for start in range(first, first + rows * transactions, rows):
                connection.execute("BEGIN")
                connection.executemany(
                    "INSERT INTO orders VALUES (?, 1, 2, 'a note of some length')",
                    ((key,) for key in range(start, start + rows)),
                )
                connection.execute("UPDATE orders SET amount = 3 WHERE id >= ?", (start + rows // 2,))
                connection.execute("COMMIT")
        return sample.seconds

    with contextlib.closing(Site(folder)) as site:
        plain, captured = Sqlite(folder / "plain.db"), Sqlite(folder / "captured.db")
        for database in (plain, captured):
            database.execute(f"PRAGMA journal_mode = WAL; {orders.SCHEMA}")
        site.launch(captured)
        for first, rows, transactions in ((0, 1, 20_000), (20_000, 1000, 300)):
            bare, with_capture = (application(database, first, rows, transactions) for database in (plain, captured))
            updates = transactions * (2 * rows - rows // 2)
            figure(
                f"SQLite capture's cost to the application, {rows} inserts a transaction",
                1e6 * (with_capture - bare) / updates,
                f"us an update, on top of {1e6 * bare / updates:.2f}",
            )


def start_and_read(site: Any, line: str, *sources: str, start: str = "earliest") -> None:
    def attempt() -> Sample:
        site.close()
        wait_for(lambda: not site.status()["processes"])
        with timed() as sample:
            site.start("dbdirector", "run")
            run_together(
                sample,
                [
                    site.command(["dbclient", "tail", source, "--from", start, "--once", "--format", "count"])
                    for source in sources
                ],
                site.folder,
            )
        sample.mebibytes = max(map(peak_mebibytes, site.status()["processes"].values()))
        return sample

    alone(line, median(attempt))


def scale(server: Any, folder: Path) -> None:
    def at_two_sizes(large: int, measure: Callable[[Any, Any, int], None]) -> None:
        for size in (large // 10, large):
            with contextlib.closing(Site(folder)) as site:
                measure(site, server.create_database(), size)
            server.drop_databases()
            shutil.rmtree(folder)

    def files(site: Any, postgres: Any, count: int) -> None:
        postgres.execute(orders.SCHEMA)
        site.configure(postgres, host='audit_file_size = "1"')
        site.run("dbserver", "prepare", "shop")
        workloads.loop(count, "INSERT INTO orders VALUES (t)")(postgres)
        with timed() as sample:
            site.start_director()
            site.wait_until_cached()
        alone(f"capture and cache {count:,} audit files", sample)
        start_and_read(site, f"start, and seek near the end of {count:,} files", "shop", start=f"{count - 1}:0:0")
        start_and_read(site, f"start, and read all of {count:,} files", "shop")

    def tables(site: Any, postgres: Any, count: int) -> None:
        postgres.execute(
            *(
                f"CREATE TABLE t{n} (id int PRIMARY KEY, a text, b numeric); INSERT INTO t{n} VALUES (-1)"
                for n in range(count)
            )
        )
        site.configure(postgres)
        alone(f"prepare {count:,} tables", command(site, 0, "dbserver", "prepare", "shop"))
        site.start_director()
        targets = {"SQLite": "sqlite:replica.db", "PostgreSQL": server.create_database().url}
        for name, url in targets.items():
            alone(f"clone {count:,} tables into {name}", sync(site, url))
        workloads.loop(100, "; ".join(f"INSERT INTO t{n} VALUES (t, 'a', t)" for n in range(count)))(postgres)
        alone(f"capture 100 rows in each of {count:,} tables", read_all(site, ["shop"]))
        for name, url in targets.items():
            alone(f"apply them to {name}, {count:,} tables", sync(site, url))
        start_and_read(site, f"start with {count:,} tables", "shop", start="latest")

    def local_sources(site: Any, postgres: Any, count: int) -> None:
        workload = workloads.orders()
        workload.create(postgres)
        site.launch(postgres).stop()
        workload.load(postgres)
        site.start_director()
        site.wait_until_cached()
        site.configure(
            postgres,
            more="".join(
                local_source(f"f{n}", f"SELECT * FROM orders WHERE customer_id % {count} = {n}") for n in range(count)
            ),
        )
        end = site.source_status("shop")["end"]
        with timed() as sample:
            wait_for(lambda: site.source_status(f"f{count - 1}").get("end") == end)
        sample.mebibytes = peak_mebibytes(site.process_id("cache-shop"))
        alone(f"build {count} local caches from 1,000,000 updates", sample)
        start_and_read(site, f"start with {count} local sources", "f0")

    at_two_sizes(10_000, files)
    at_two_sizes(1000, tables)
    at_two_sizes(200, local_sources)
