"""Catching up in both directions at once, beside pglogical."""

import contextlib
from pathlib import Path
from typing import Any

from bench import workloads
from bench.backlog import server_mebibytes
from bench.beside_peers import DIGEST
from bench.measure import Sample, compare, median, run_together, timed
from tests.support.databases import PostgresServer, same_rows
from tests.support.site import Site, wait_for
from tests.support.two_way import Sites

TRANSACTIONS = 25_000  # At each site, of ten updates.
PEER_SETTINGS = [
    "shared_preload_libraries=pglogical",
    "track_commit_timestamp=on",
    "output_plugin_libraries=pglogical_output",
    "max_worker_processes=20",
    "pglogical.conflict_resolution=last_update_wins",
]


def make_pair(server: Any) -> list[Any]:
    pair = [server.create_database() for _ in range(2)]
    for database in pair:
        database.execute(workloads.ORDERS_TABLE)
    return pair


def load(pair: list[Any]) -> None:
    """Each site writes keys of its own."""
    for number, database in enumerate(pair):
        body = (
            workloads.order_transaction("t")
            .replace("6 * t", f"6 * t + {number * 10**7}")
            .replace("3 * t", f"3 * t + {number * 10**7}")
        )
        workloads.loop(TRANSACTIONS, body)(database)
    pair[0].as_superuser().execute("CHECKPOINT")


def checked(pair: list[Any], sample: Sample) -> Sample:
    same_rows(*(database.rows(DIGEST.format("orders")) for database in pair))
    sample.updates = 2 * 10 * TRANSACTIONS
    return sample


def ours(server: Any, folder: Path) -> Sample:
    """From starting the director, with nothing captured yet, until both syncs have ended."""
    pair = make_pair(server)
    with contextlib.closing(Site(folder / pair[0].name)) as site:
        sites = Sites(site, *pair).settle()
        site.started[0].stop()
        load(pair)
        with timed() as sample:
            site.start("dbdirector", "run")
            run_together(sample, [site.command(sites.words(link, "--once")) for link in sites.links], site.folder)
        sample.mebibytes += server_mebibytes(site)
    checked(pair, sample)
    server.drop_databases()
    return sample


def pglogical(server: Any) -> Sample:
    pair = [database.as_superuser() for database in make_pair(server)]
    for database in pair:
        database.execute(
            "CREATE EXTENSION pglogical",
            f"SELECT pglogical.create_node('{database.name}', '{database.url}')",
            "SELECT pglogical.replication_set_add_table('default', 'orders')",
        )
    for database, other in zip(pair, reversed(pair), strict=True):
        database.execute(
            f"SELECT pglogical.create_subscription('peer', '{other.url}', synchronize_data := false, forward_origins := '{{}}')"
        )
        database.execute("SELECT pglogical.wait_for_subscription_sync_complete('peer')")
    for database in pair:
        database.execute("SELECT pglogical.alter_subscription_disable('peer', true)")
    load(pair)
    last_keys = [database.rows("SELECT max(id) FROM orders")[0][0] for database in pair]
    with contextlib.ExitStack() as stack:
        cursors = [stack.enter_context(contextlib.closing(database.connect())).cursor() for database in pair]
        with timed() as sample:
            for cursor in cursors:
                cursor.execute("SELECT pglogical.alter_subscription_enable('peer', true)")
            for cursor, key in zip(cursors, reversed(last_keys), strict=True):
                wait_for(
                    lambda cursor=cursor, key=key: (
                        cursor.execute(f"SELECT FROM orders WHERE id = {key}") or cursor.rowcount
                    ),
                    timeout=600,
                )
    for database in pair:
        database.execute("SELECT pglogical.drop_subscription('peer')")
    return checked(pair, sample)


def catch_up(server: Any, folder: Path) -> None:
    our_sample = median(lambda: ours(server, folder))
    with contextlib.closing(PostgresServer([*server.settings, *PEER_SETTINGS])) as peer_server:
        compare("Two-way catch-up", our_sample, "pglogical", median(lambda: pglogical(peer_server)), 1.5)
