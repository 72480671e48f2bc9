"""The Python client beside confluent-kafka."""

import contextlib
import subprocess
import sys
from pathlib import Path
from typing import Any

from bench import workloads
from bench.backlog import Backlog
from bench.measure import Sample, alone, compare, median, run_together, timed
from tests.support.peers import Kafka, java
from tests.support.site import ROOT


def beside_kafka(server: Any, folder: Path) -> None:
    with contextlib.closing(Backlog(server, folder, workloads.orders()).load()) as backlog:
        site, updates = backlog.site, backlog.ours().updates
        program = [
            "env",
            f"DBENTERPRISE_KEY={site.owner_token()}",
            sys.executable,
            ROOT / "bench/python_readers.py",
        ]

        def read(way: str, address: str) -> Sample:
            with timed() as sample:
                (printed,) = run_together(sample, [[*program, way, address, updates]], folder)
            sample.updates, sample.seconds = int(printed.split()[0]), float(printed.split()[1])
            return sample

        tables = median(lambda: read("tables", f"127.0.0.1:{site.port}"))
        alone("Python, update by update", read("updates", f"127.0.0.1:{site.port}"))
        lines = folder / "updates.jsonl"
        lines.write_text(site.run("dbclient", "tail", "shop", "--from", "earliest", "--once"))
        site.close()
        with contextlib.closing(Kafka(folder / "kafka")) as kafka:
            subprocess.run(
                java(ROOT / "tests/peers/Replay.java", "load", kafka.address, "updates", lines, "none"),
                check=True,
                capture_output=True,
            )
            compare(
                "Python, Arrow tables",
                tables,
                "confluent-kafka and json",
                median(lambda: read("kafka", kafka.address)),
                5,
            )
