"""./dev bench [NAME...]: runs the named benchmarks, or all. The name `chart` redraws the chart in docs/."""

import contextlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import beside_peers, chart, commands, files, on_its_own, python_client, two_way
from tests.support.databases import PostgresServer

BENCHMARKS: dict[str, Callable[[Any, Path], None]] = {
    "capture": beside_peers.capture,
    "fan-out": beside_peers.fan_out,
    "replay": beside_peers.replay,
    "replay-live": beside_peers.replay_live,
    "apply": beside_peers.apply,
    "clone": beside_peers.clone,
    "two-way": two_way.catch_up,
    "python": python_client.beside_kafka,
    "latency": beside_peers.latency,
    "long-transaction": on_its_own.long_transaction,
    "many-clients": on_its_own.many_clients,
    "interfaces": on_its_own.interfaces,
    "commands": commands.commands,
    "sqlite-engine": on_its_own.sqlite_engine,
    "scale": on_its_own.scale,
    "decode": files.decode,
    "unloads": files.unloads,
    "moving": files.moving,
    "copy": files.copy,
}
# Syncing is on. The rest keeps checkpoints, vacuum and the launcher's pauses out of both sides' times.
SETTINGS = [
    "shared_buffers=1GB",
    "max_wal_size=16GB",
    "checkpoint_timeout=1h",
    "autovacuum=off",
    "max_connections=200",
    "wal_retrieve_retry_interval=50",
]


def main(names: list[str]) -> int:
    if unknown := set(names) - {*BENCHMARKS, "chart"}:
        print(f"unknown: {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}", file=sys.stderr)
        return 2
    for name in names or BENCHMARKS:
        if name == "chart":
            chart.draw()
            continue
        print(f"\n== {name}", flush=True)
        with (
            tempfile.TemporaryDirectory(prefix="dbe-bench-") as folder,
            contextlib.closing(PostgresServer(SETTINGS)) as server,
        ):
            BENCHMARKS[name](server, Path(folder) / "site")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
