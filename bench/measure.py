"""Timing, and the table of results."""

import contextlib
import dataclasses
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tests.support.site import ROOT

RESULTS = ROOT / "build" / "bench.json"
TICKS = os.sysconf("SC_CLK_TCK")


@dataclasses.dataclass
class Sample:
    seconds: float = 0
    cpu: float = 0  # Of the whole machine, so the database's share is in it.
    mebibytes: float = 0  # The sum of the side's processes' peaks, without the database.
    updates: int = 0


def machine_cpu() -> float:
    user, nice, system, _, _, irq, soft_irq = map(int, Path("/proc/stat").read_text().split()[1:8])
    return (user + nice + system + irq + soft_irq) / TICKS


def process_cpu(ids: Iterable[int]) -> float:
    threads = (task for id_ in ids for task in Path(f"/proc/{id_}/task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in threads) / 1e9


def peak_mebibytes(id_: int) -> float:
    return int(Path(f"/proc/{id_}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@contextlib.contextmanager
def timed() -> Iterator[Sample]:
    sample, cpu, began = Sample(), machine_cpu(), time.perf_counter()
    yield sample
    sample.seconds, sample.cpu = time.perf_counter() - began, machine_cpu() - cpu


def run_together(
    sample: Sample, commands: Sequence[Sequence[Any]], folder: Path, keep_output: bool = True
) -> list[str]:
    """Adds their memory to the sample, and returns what each printed."""
    with tempfile.NamedTemporaryFile("r") as peaks:
        output = subprocess.PIPE if keep_output else subprocess.DEVNULL
        prefix = ["/usr/bin/time", "-f", "%M", "-a", "-o", peaks.name]
        running = [
            subprocess.Popen([*prefix, *map(str, command)], cwd=folder, stdout=output, text=True)
            for command in commands
        ]
        printed = [process.communicate()[0] for process in running]
        assert all(process.returncode == 0 for process in running), commands[0]
        sample.mebibytes += sum(map(int, peaks.read().split())) / 1024
    return printed


def median(attempt: Callable[[], Sample], runs: int = 3) -> Sample:
    samples = [attempt() for _ in range(runs)]
    middle = statistics.median_low(sample.seconds for sample in samples)
    return next(sample for sample in samples if sample.seconds == middle)


def record(line: str, **figures: Any) -> None:
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps(results | {line: figures}, indent=1))


def describe(sample: Sample) -> str:
    return f"{sample.seconds:8.3f} s {sample.cpu:6.2f} CPU s {sample.mebibytes:6.0f} MiB"


def compare(line: str, ours: Sample, peer_name: str, peer: Sample, goal: float | None = None) -> None:
    assert ours.updates == peer.updates > 0, f"{line}: we delivered {ours.updates} updates, {peer_name} {peer.updates}"
    ratio = peer.seconds / ours.seconds
    print(f"{line}, {ours.updates:,} updates: {ratio:.2f}x" + (f" (goal {goal}x)" if goal else ""))
    print(f"    {'dbenterprise':28}{describe(ours)}\n    {peer_name:28}{describe(peer)}", flush=True)
    record(f"{line} / {peer_name}", ratio=ratio, goal=goal, ours=vars(ours), peer=vars(peer))


def alone(line: str, sample: Sample) -> None:
    rate = f" {sample.updates / sample.seconds / 1e6:7.2f} M updates/s" if sample.updates else ""
    print(f"{line:52}{describe(sample)}{rate}", flush=True)
    record(line, ours=vars(sample))


def figure(line: str, value: float, unit: str, goal: str = "") -> None:
    print(f"{line}: {value:.2f} {unit}" + (f" (goal {goal})" if goal else ""), flush=True)
    record(line, value=value, unit=unit)
