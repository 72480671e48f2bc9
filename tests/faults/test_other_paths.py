"""The same faults, on record files, offload, mirror, export, copy, two-way syncs and the console, all at once."""

import contextlib
import http.client
import itertools
import os
import threading
import tomllib

import psycopg2

from tests.faults import bank
from tests.faults.nemesis import Database, DirectorsChild, Kept, Nemesis, Repeated
from tests.support import orders
from tests.support.console import Console
from tests.support.databases import PostgresServer, Sqlite, same_rows
from tests.support.records import text
from tests.support.site import accepts, wait_for
from tests.support.two_way import Sites, conflicting_writes

MORE_SOURCES = """
[host.source.shop]\ndatabase = "{bank}"\naudit_file_size = "16KiB"\nring = 2\noffload = ["away"]
[host.source.shop.share.box]\ndirectory = "box"\nwritable = true
[source.shop]\nupstream = "127.0.0.1:{port}"\n[source.shop.cache]\nring = 2\noffload = ["away"]\nkeep = "100d"
[host.source.files]\ndatabase = "files:in"
[host.source.files.file.log]\npattern = "log*.dat"\nlayout = "r.cpy"\nsettle = "0s"
[host.source.files.file.unload]\npattern = "unload.dat"\nlayout = "r.cpy"\nsettle = "0s"\nkey = ["id"]
[source.files]\nupstream = "127.0.0.1:{port}"\n[source.files.cache]
"""
UNLOAD_KEYS = 50


@contextlib.contextmanager
def repeating(*steps):
    """Calls each with 0, 1, ... on a thread of its own."""
    stop, failures = threading.Event(), []

    def repeat(step):
        try:
            for number in itertools.takewhile(lambda _: not stop.wait(0.03), itertools.count()):
                step(number)
        except Exception as failure:
            failures.append(failure)

    threads = [threading.Thread(target=repeat, args=[step]) for step in steps]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert not failures


def put(file, data):
    file.with_suffix(".tmp").write_bytes(data)
    file.with_suffix(".tmp").replace(file)


class Mainframe:
    """Appends to a log, and replaces an unload whose rows all have one generation."""

    def __init__(self, folder):
        self.folder, self.count = folder, 0

    def step(self, number):
        record = lambda key: text(f"{key:08}{number:08}", 16)
        with (self.folder / f"log{number // 100:05}.dat").open("ab") as log:
            log.write(record(number))
        if number % 10 == 0:
            put(self.folder / "unload.dat", b"".join(map(record, range(number, number + UNLOAD_KEYS))))
        self.count = number + 1

    def check(self, replica):
        same_rows(replica.rows("SELECT * FROM log"), [(number, number) for number in range(self.count)])
        last = (self.count - 1) // 10 * 10
        same_rows(replica.rows("SELECT * FROM unload"), [(last + key, last) for key in range(UNLOAD_KEYS)])


class Shipping(Repeated):
    """An export, which is handed on once it has its name."""

    def start(self):
        with contextlib.suppress(FileNotFoundError):
            (self.site.folder / "next.export").replace(self.site.folder / "bank.export")
        super().start()


def test_nothing_is_lost_or_half_done_through_faults(site):
    seed, faults = int(os.environ.get("SEED", 1)), int(os.environ.get("FAULTS", 20))
    print(f"SEED={seed}")
    folder = site.folder
    for name in ("in", "away", "box"):
        (folder / name).mkdir()
    (folder / "r.cpy").write_text("01 R. 05 ID PIC 9(8). 05 GENERATION PIC 9(8).")
    with contextlib.closing(PostgresServer()) as server, contextlib.closing(site):
        source, *pair = (server.create_database() for _ in range(3))
        source.execute(bank.SCHEMA)
        for database in pair:
            database.execute(orders.SCHEMA)
        sites = Sites(site, *pair).settle()
        site.started[0].stop()
        console = Console(site)
        site.write_config(
            site.config_file.read_text().replace("[director]\n", f'[director]\nconsole = "127.0.0.1:{console.port}"\n')
            + MORE_SOURCES.format(bank=source.url, port=site.host_port)
        )
        for name in ("shop", "files"):
            site.run("dbserver", "prepare", name)
        director = Kept(site, "dbdirector", "run")
        wait_for(lambda: accepts(site.port), "the director")
        site.run("dbenterprise", "export", "shop", "--extract", "--to", "bank.export")
        mainframe, unloaded, shipped = (
            Mainframe(folder / "in"),
            Sqlite(folder / "files.db"),
            Sqlite(folder / "shipped.db"),
        )
        site.sync_to(unloaded, source="files")
        site.sync_to(shipped, "--file", "bank.export")
        put(folder / "big", bytes(1 << 21))
        saved = []

        def write_to(database):
            statement = conflicting_writes(seed + pair.index(database))

            def step(number):
                with contextlib.suppress(psycopg2.Error):
                    database.execute(statement(number))

            return step

        def save_in_console(number):
            with contextlib.suppress(OSError, http.client.HTTPException):
                if number % 100 == 50:
                    saved.append(f"{number}d")
                    console.save({"shop.cache.keep": saved[-1]})
            keep = tomllib.loads(site.config_file.read_text())["source"]["shop"]["cache"]["keep"]
            assert keep in ["100d", *saved]

        def change_the_copied_file(number):
            if number % 30 == 0:
                put(folder / "big", bytes([number // 30 % 256]) * (1 << 21))
            with contextlib.suppress(FileNotFoundError):
                arrived = (folder / "box" / "big").read_bytes()
                assert arrived == arrived[:1] * (1 << 21), "a mixed or short file took the name"

        kept = [
            *(Kept(site, *sites.words(link)) for link in sites.links),
            Kept(site, "dbclient", "sync", "files", "--to", unloaded.url),
        ]
        mirror = Kept(site, "dbenterprise", "mirror", "shop", "--to", "mirror")
        jobs = {
            "export": Shipping(site, "dbenterprise", "export", "shop", "1+", "--to", "next.export"),
            "copy": Repeated(site, "dbenterprise", "copy", "big", "shop:box/"),
        }
        victims = {"director": [director], "sync": kept, "mirror": [mirror], "PostgreSQL": [Database(server)]}
        victims |= {name: [job] for name, job in jobs.items()}
        victims |= {
            role: [DirectorsChild(director, word)]
            for role, word in {"host": "run", "cacher": "shop", "worker": "worker"}.items()
        }
        nemesis = Nemesis(seed, victims, {})
        steps = [mainframe.step, save_in_console, change_the_copied_file, *map(write_to, pair)]
        with contextlib.closing(bank.Tellers(source, seed)), repeating(*steps):
            for fault in range(faults):
                nemesis.strike()
                for job in jobs.values():
                    job.process_ids()
                if fault % 5 == 4:
                    site.sync_to(shipped, "--file", "bank.export")
                    assert shipped.rows("SELECT sum(balance) FROM accounts") == [(bank.total(),)]
                    assert unloaded.rows("SELECT count(*), count(DISTINCT generation) FROM unload") in (
                        [(UNLOAD_KEYS, 1)],
                        [(0, 0)],
                    )

        for program in (*kept, mirror):
            program.check()
        for program in (*kept, mirror, *jobs.values()):
            program.runs[-1].kill()
        wait_for(site.is_healthy, "the chain to recover")
        sites.settle().rows("SELECT * FROM orders")
        site.sync_to(unloaded, source="files")
        mainframe.check(unloaded)
        expected = bank.expected_events(source)
        bank.check_stream(site.tail("shop", "--checkpoints"), expected)
        (folder / "next.export").unlink(missing_ok=True)
        for job in jobs.values():
            site.run(*job.words)
        (folder / "next.export").replace(folder / "bank.export")
        bank.check_stream(site.tail("shop", "--checkpoints", "--file", "bank.export"), expected)
        site.sync_to(shipped, "--file", "bank.export")
        bank.check_replica(source, shipped)
        assert (folder / "box" / "big").read_bytes() == (folder / "big").read_bytes()
        site.close_file()
        site.run("dbenterprise", "mirror", "shop", "--to", "mirror", "--once", "--verify")
        for file in sorted(site.trail(kind="audit").glob("*.audit"))[:-1]:
            assert file.read_bytes() == (folder / "mirror" / file.name).read_bytes(), file
        offloaded = wait_for(lambda: len(list((folder / "away").glob("*/*.audit"))), "an offloaded file")
        assert "damaged" not in site.run("dbenterprise", "scrub", "shop") + site.logs()
        conflicts = sum(len(sites.revisions(link, "conflict")) for link in sites.links)
        print(
            f"{faults} faults, {len(expected) // 4} transfers, {mainframe.count} records, {conflicts} conflicts, {offloaded} offloaded files, {len(saved)} saves"
        )
