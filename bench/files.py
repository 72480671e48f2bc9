"""Record files beside Cobrix, copying beside rsync, and the ways that audit moves."""

import contextlib
import functools
import os
import random
import shutil
import subprocess
import types
from pathlib import Path
from typing import Any

from bench.measure import Sample, alone, compare, median, peak_mebibytes, process_cpu, run_together, timed
from tests.support.databases import Sqlite
from tests.support.records import packed, text
from tests.support.site import ROOT, Site, accepts, free_port, wait_for

GIGABYTE = 10**9
# Clauses, and a value's bytes from the dice.
ITEMS: dict[str, Any] = {
    "PIC X(30)": lambda dice: text("".join(dice.choices("abcdefgh ijkl", k=dice.randint(5, 30))), 30),
    "PIC X(3)": lambda dice: text(dice.choice(["EUR", "USD"]), 3),
    "PIC 9(8)": lambda dice: text(dice.randrange(10**7, 10**8), 8),
    "PIC S9(11)V99 COMP-3": lambda dice: packed(dice.randint(-(10**8), 10**8), 13),
    "PIC S9(9) COMP": lambda dice: dice.randint(-(10**8), 10**8).to_bytes(4, "big", signed=True),
}
SHAPES = {"mixed": list(ITEMS) * 4, "text": ["PIC X(30)", "PIC X(30)", "PIC X(3)"] * 4, "numbers": list(ITEMS)[2:] * 8}


def write_records(folder: Path, clauses: list[str], size: int, changed_every: int = 0) -> int:
    """Writes r.cpy and r.dat, and returns the number of records."""
    lines = ["01 R.", "05 ID PIC 9(9) COMP.", *(f"05 F{n} {each}." for n, each in enumerate(clauses))]
    (folder / "r.cpy").write_text("".join(f"       {line}\n" for line in lines))
    dice = random.Random(1)
    bodies = [b"".join(ITEMS[each](dice) for each in clauses) for _ in range(20_011)]
    count = size // (len(bodies[0]) + 4)
    with (folder / "r.tmp").open("wb") as file:
        for key in range(count):
            file.write(
                key.to_bytes(4, "big") + bodies[(key + bool(changed_every and key % changed_every == 0)) % len(bodies)]
            )
    (folder / "r.tmp").replace(folder / "r.dat")
    return count


def program(site: Any, *words: Any, keep_output: bool = True) -> Sample:
    with timed() as sample:
        run_together(sample, [site.command(words)], site.folder, keep_output)
    return sample


def decode(_: Any, folder: Path) -> None:
    site, class_path = Site(folder), ROOT / "build" / "cobrix.classpath"
    fetch = ["dependency:build-classpath", f"-Dmdep.outputFile={class_path}"]
    subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", ROOT / "bench/cobrix/pom.xml", *fetch], check=True)
    words = ("dbserver", "decode", "r.dat", "--layout", "r.cpy")
    for shape, clauses in SHAPES.items():
        count = write_records(folder, clauses, GIGABYTE if shape == "mixed" else GIGABYTE // 4)
        ours = median(lambda: program(site, *words, "--format", "count"))
        with timed() as peer:
            (printed,) = run_together(
                peer,
                [["java", "-cp", class_path.read_text(), ROOT / "bench/cobrix/Decode.java", "r.cpy", "r.dat"]],
                folder,
            )
        ours.updates, peer.updates, peer.seconds = count, int(printed.split()[0]), float(printed.split()[1])
        compare(f"decode {shape} records", ours, "Cobrix", peer, 10)
    alone("the last, as JSON", program(site, *words, keep_output=False))


def unloads(_: Any, folder: Path) -> None:
    for size in (GIGABYTE // 40, GIGABYTE // 4):
        with contextlib.closing(Site(folder / str(size))) as site:
            write_records(site.folder, SHAPES["mixed"], 0)
            site.launch(
                types.SimpleNamespace(url="files:."),
                host='[host.source.shop.file.r]\npattern = "r.dat"\nlayout = "r.cpy"\nkey = "id"\nsettle = "0s"',
            )
            for line, changed_every in (("first unload", 0), ("replacement, 1% changed", 100)):
                count = write_records(site.folder, SHAPES["mixed"], size, changed_every)
                sample = program(site, "dbclient", "tail", "shop", "--once")
                sample.updates, sample.mebibytes = count, peak_mebibytes(site.process_id("host"))
                alone(f"{line}, {size // 10**6} MB", sample)


def moving(_: Any, folder: Path) -> None:
    with contextlib.closing(Site(folder)) as site:
        write_records(folder, SHAPES["mixed"], GIGABYTE // 2)
        source: dict[str, Any] = {
            "host": '[host.source.shop.file.r]\npattern = "r.dat"\nlayout = "r.cpy"',
            "cache": 'start = "manual"',
        }
        database = types.SimpleNamespace(url="files:.")
        site.configure(database, **source)
        site.run("dbserver", "prepare", "shop")
        host = site.start_host().process.pid
        site.close_file()
        print(site.run("dbserver", "info", "shop").splitlines()[0].split(", lineage")[0])

        def cache() -> Sample:
            shutil.rmtree(site.trail(), ignore_errors=True)
            before = process_cpu([host])
            sample = program(site, "dbenterprise", "cache", "shop")
            sample.cpu = process_cpu([host]) - before
            return sample

        for way, setting in {"direct disk": "", "gRPC": "direct_disk = false"}.items():
            site.configure(database, source=setting, **source)
            alone(f"cache by {way}, with the host's CPU", median(cache))
        alone("mirror", program(site, "dbenterprise", "mirror", "shop", "--to", "mirror", "--once"))
        alone("export", program(site, "dbenterprise", "export", "shop", "--to", "all"))
        alone("tail --file", program(site, "dbclient", "tail", "shop", "--file", "all", "--format", "count"))


def copy(_: Any, folder: Path) -> None:
    with contextlib.closing(Site(folder)) as site, contextlib.ExitStack() as stack:
        shared, port = folder / "shared", free_port()
        for name, count, size in (("large", 1, GIGABYTE), ("small", 10_000, 4000)):
            (shared / name).mkdir(parents=True)
            for number in range(count):
                (shared / name / str(number)).write_bytes(os.urandom(size))
        database = Sqlite(folder / "shop.db")
        database.execute("CREATE TABLE t (id)")
        site.launch(database, host='[host.source.shop.share.s]\ndirectory = "shared"\nwritable = true', cache=None)
        (folder / "rsyncd.conf").write_text(
            f"use chroot = no\n[s]\npath = {shared}\nread only = no\n"
            + ("uid = 0\ngid = 0\n" if os.geteuid() == 0 else "")
        )
        daemon = subprocess.Popen(
            [
                "rsync",
                "--daemon",
                "--no-detach",
                "--address=127.0.0.1",
                f"--port={port}",
                f"--config={folder}/rsyncd.conf",
            ],
            stdin=subprocess.DEVNULL,
        )
        stack.callback(daemon.kill)
        wait_for(lambda: accepts(port))

        def run(command: list[str], target: Path) -> Sample:
            shutil.rmtree(target, ignore_errors=True)
            os.sync()
            with timed() as sample:
                run_together(sample, [command], folder)
            sample.updates = len(list(target.iterdir()))
            return sample

        for name in ("large", "small"):
            for way, ours, theirs, target in (
                ("from", [f"shop:s/{name}", "got"], [f"rsync://127.0.0.1:{port}/s/{name}/", "got"], folder / "got"),
                (
                    "to",
                    [f"shared/{name}", "shop:s/put"],
                    [f"shared/{name}/", f"rsync://127.0.0.1:{port}/s/put"],
                    shared / "put",
                ),
            ):
                commands = {
                    "ours": site.command(["dbenterprise", "copy", *ours]),
                    "rsync": ["rsync", "-a", *theirs],
                    "rsync and sync": ["sh", "-c", 'rsync -a "$@" && sync -f .', "-", *theirs],
                }
                samples = {side: median(functools.partial(run, command, target)) for side, command in commands.items()}
                for peer in ("rsync", "rsync and sync"):
                    compare(f"copy {name} {way} the host", samples["ours"], peer, samples[peer], 1)
