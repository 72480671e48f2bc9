"""The operator's commands, the console and lookups, beside a small and a large cache."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import workloads
from bench.backlog import read_all
from bench.measure import Sample, alone, median, timed
from bench.on_its_own import command
from tests.support.console import Console
from tests.support.site import Site, local_source

COMMANDS = [
    "dbenterprise status",
    "dbenterprise check",
    "dbenterprise scrub shop",
    "dbenterprise dump data/cache/shop/00000001.audit",
    "dbenterprise cache shop --extract",
    "dbserver info shop",
    "dbclient describe shop",
    "dbclient snapshot shop --to csv:snapshot",
    "enumdisk data",
]
LOOKUP = "SELECT * FROM orders WHERE region IN (SELECT region FROM wanted)"


def call(work: Callable[[], Any]) -> Sample:
    with timed() as sample:
        work()
    return sample


def time_console(console: Any, size: str) -> None:
    no_row = ["SELECT id FROM orders WHERE quantity < 0"]
    for name, work in {
        "/metrics": console.metrics,
        "console's overview": lambda: console.call("status"),
        "console's preview with no match": lambda: console.call(
            "preview", source="shop", select=no_row, with_rows=True
        ),
    }.items():
        alone(name + size, median(functools.partial(call, work)))


def commands(server: Any, folder: Path) -> None:
    for transactions in (10_000, 100_000):
        size = f", {10 * transactions:,} updates"
        postgres, workload = server.create_database(), workloads.orders(transactions)
        workload.create(postgres)
        postgres.execute("CREATE TABLE wanted (region int PRIMARY KEY); INSERT INTO wanted VALUES (1)")
        with contextlib.closing(Site(folder / str(transactions))) as site:
            console = Console(site).launch(postgres, more=local_source("desk", LOOKUP))
            site.wait_until_cached("desk")
            site.run("dbenterprise", "pause")
            workload.load(postgres)
            site.run("dbserver", "close", "shop")
            with timed() as sample:
                site.run("dbenterprise", "resume")
                read_all(site, ["desk"])
            alone("cache and read a source with a lookup" + size, sample)
            postgres.execute("INSERT INTO wanted VALUES (2)")
            alone("add a subscription to a sixteenth" + size, read_all(site, ["desk"]))
            for line in COMMANDS:
                alone(" ".join(line.split()[:2]) + size, median(functools.partial(command, site, 0, *line.split())))
            time_console(console, size)
        server.drop_databases()
