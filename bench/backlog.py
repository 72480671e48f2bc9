"""One stretch of a database's log, which each side can read any number of times."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.measure import Sample, peak_mebibytes, run_together, timed
from bench.workloads import Workload
from tests.support.peers import Debezium
from tests.support.site import Site, wait_for


def count_command(site: Any, source: str) -> list[str]:
    return list(site.command(["dbclient", "tail", source, "--from", "earliest", "--once", "--format", "count"]))


def server_mebibytes(site: Any) -> float:
    return sum(map(peak_mebibytes, site.status()["processes"].values()))


def read_all(site: Any, sources: Sequence[str]) -> Sample:
    with timed() as sample:
        counts = run_together(sample, [count_command(site, source) for source in sources], site.folder)
    sample.updates = sum(map(int, counts))
    sample.mebibytes += server_mebibytes(site)
    return sample


class Backlog:
    def __init__(self, server: Any, folder: Path, workload: Workload, row_filters: Sequence[str] = ()) -> None:
        """Sets everything up and stops before the load. Publication `all_rows` and each `rows_N` are for the peers."""
        self.postgres = server.create_database()
        self.workload = workload
        self.site = Site(folder)
        workload.create(self.postgres)
        self.site.configure(self.postgres)
        self.site.run("dbserver", "prepare", "shop")
        shutil.copytree(folder / "data", folder / "prepared")
        ((self.slot,),) = self.postgres.rows(
            "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
        )
        self.postgres.execute(f"CREATE PUBLICATION all_rows FOR TABLE {', '.join(workload.tables)}")
        for number, condition in enumerate(row_filters):
            self.postgres.execute(f"CREATE PUBLICATION rows_{number} FOR TABLE orders WHERE ({condition})")
        self.postgres.execute(f"SELECT pg_copy_logical_replication_slot('{self.slot}', '{self.slot}_kept')")
        self.postgres.execute(f"SELECT pg_create_logical_replication_slot('start_{self.postgres.name}', 'pgoutput')")

    def load(self) -> Backlog:
        self.workload.load(self.postgres)
        ((self.end,),) = self.postgres.rows("SELECT pg_logical_emit_message(true, 'end', ''::text)")
        self.postgres.as_superuser().execute("CHECKPOINT")
        return self

    def rewind(self, slot: str, original: str = "") -> str:
        active = f"SELECT 1 FROM pg_replication_slots WHERE slot_name = '{slot}' AND active"
        wait_for(lambda: not self.postgres.rows(active))
        self.postgres.execute(
            f"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = '{slot}'",
            f"SELECT pg_copy_logical_replication_slot('{original or 'start_' + self.postgres.name}', '{slot}')",
        )
        return slot

    def url(self, unix: bool) -> str:
        server = self.postgres.server
        return (
            f"postgresql://app:sesame@/{self.postgres.name}?host={server.folder}&port={server.port}"
            if unix
            else str(self.postgres.url)
        )

    def ours(self, sources: Sequence[str] = ("shop",), more: str = "", unix: bool = False) -> Sample:
        """From starting the director with empty caches until each client has decoded all. The director stays."""
        self.site.close()
        wait_for(lambda: not self.site.status()["processes"])
        self.rewind(self.slot, f"{self.slot}_kept")
        shutil.rmtree(self.site.folder / "data")
        shutil.copytree(self.site.folder / "prepared", self.site.folder / "data")
        self.site.configure(self.postgres, more=more)
        self.site.write_config(self.site.config_file.read_text().replace(self.postgres.url, self.url(unix)))
        with timed() as whole:
            self.site.start("dbdirector", "run")
            read = read_all(self.site, sources)
        return Sample(whole.seconds, whole.cpu, read.mebibytes, read.updates)

    def recvlogical(self, publications: Sequence[str] = ("all_rows",), unix: bool = False) -> Sample:
        """It writes pgoutput's bytes to a file, decoding nothing and syncing never."""
        self.site.close()
        program = self.postgres.server.bin / "pg_recvlogical"
        outputs = [self.site.folder / f"{name}.pgoutput" for name in publications]
        commands = [
            [
                program,
                "-d",
                self.url(unix),
                "-S",
                self.rewind(f"peer_{name}"),
                "--start",
                "-E",
                self.end,
                "-F0",
                "-f",
                output,
            ]
            + ["-o", "proto_version=1", "-o", f"publication_names={name}", "-o", "binary=true"]
            for name, output in zip(publications, outputs, strict=True)
        ]
        with timed() as sample:
            run_together(sample, commands, self.site.folder)
        oids = [
            oid for table in self.workload.tables for (oid,) in self.postgres.rows(f"SELECT '{table}'::regclass::oid")
        ]
        marks = [
            b"\n" + kind + oid.to_bytes(4, "big") + image
            for oid in oids
            for kind, image in ((b"I", b"N"), (b"U", b"O"), (b"D", b"O"))
        ]
        for output in outputs:
            sample.updates += sum(map(output.read_bytes().count, marks))
            output.unlink()
        return sample

    @contextlib.contextmanager
    def debezium(self, sink: str, **settings: Any) -> Iterator[Any]:
        self.site.close()
        tuned = {
            "snapshot_mode": "no_data",
            "tombstones_on_delete": "false",
            "max_batch_size": 20_000,
            "max_queue_size": 80_000,
        }
        with contextlib.closing(
            Debezium(self.site.folder, self.postgres, "all_rows", self.rewind("debezium"), sink, **tuned, **settings)
        ) as engine:
            yield engine

    def debezium_count(self, updates: int) -> Sample:
        """Its pace after the first fifth, to leave out the JVM's warm-up, scaled to the whole."""
        with self.debezium("count", poll_interval_ms=5) as engine:
            wait_for(lambda: len(engine.lines()) >= updates // 50_000, timeout=300)
            with timed() as sample:
                wait_for(lambda: len(engine.lines()) >= updates // 10_000, timeout=600)
            marks = [tuple(map(int, line.split())) for line in engine.lines()]
            (first, began), (last, ended) = marks[updates // 50_000 - 1], marks[-1]
            scale = updates / (last - first)
            return Sample(
                (ended - began) / 1e9 * scale,
                sample.cpu * scale,
                peak_mebibytes(engine.process.pid),
                last + updates % 10_000,
            )

    def empty_copy(self) -> Any:
        """Another database with the tables as they were before the load."""
        target = self.postgres.server.create_database()
        self.workload.create(target)
        return target

    def subscribe(self, target: Any, options: str) -> None:
        slot = self.rewind("subscription") if "copy_data = false" in options else self.fresh_slot("subscription")
        settings = f"create_slot = false, slot_name = {slot}, binary = true, {options}"
        target.as_superuser().execute(
            f"CREATE SUBSCRIPTION peer CONNECTION '{self.postgres.url}' PUBLICATION all_rows WITH ({settings})"
        )

    def fresh_slot(self, slot: str) -> str:
        self.postgres.execute(f"SELECT pg_replication_slot_advance('{self.rewind(slot)}', pg_current_wal_flush_lsn())")
        return slot

    def close(self) -> None:
        self.site.close()
        self.postgres.server.drop_databases()
        subprocess.run(["sync"], check=True)
