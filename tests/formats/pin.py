"""Writes an archive of stored data for test_pinned.py: python3 -m tests.formats.pin FILE.tar.gz

Run it when a format changes, and keep every archive that a release has written.
"""

import contextlib
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.databases import PostgresServer, Sqlite
from tests.support.records import text
from tests.support.site import Site

SETTINGS = """
[host.source.shop]\ndatabase = "{database}"\nkeep = "forever"
[host.source.till]\ndatabase = "sqlite:till.db"\nkeep = "forever"
[host.source.unload]\ndatabase = "files:incoming"\nkeep = "forever"
[host.source.unload.file.r]\npattern = "r.dat"\nlayout = "r.cpy"\nkey = ["id"]\nsettle = "0s"
[source.shop]\nupstream = "127.0.0.1:{port}"\n[source.shop.cache]\nkeep = "forever"\nread = "{read}"
[source.west]\nbase = "shop"\nselect = ["SELECT id, price FROM things WHERE id IN (SELECT id FROM wanted)"]\n[source.west.cache]
"""
THINGS = """CREATE TABLE things (id int PRIMARY KEY, flag boolean, big bigint, ratio float8, small real, price numeric(9, 2),
    huge numeric, day date, hour time, local timestamp, moment timestamptz, name text, bytes bytea, list int[]);
    CREATE TABLE wanted (id int PRIMARY KEY); INSERT INTO wanted VALUES (1), (3)"""
VALUES = """true, 9007199254740993, 0.1, 1.5, 9.50, 1e30, '2026-01-31', '18:00', '2026-01-31 18:00', '2026-01-31 18:00Z', 'Zoë', '\\x00ff', '{1,NULL}'"""


def configure(site, database, read):
    addresses = f'[host]\nlisten = "127.0.0.1:{site.host_port}"\n[director]\nlisten = "127.0.0.1:{site.port}"\n'
    site.write_config(addresses + SETTINGS.format(database=database, port=site.host_port, read=read))


def fill(site, server):
    source, replica, till = server.create_database(), server.create_database(), Sqlite(site.folder / "till.db")
    source.execute(THINGS, f"INSERT INTO things VALUES (1, {VALUES})")
    till.execute("CREATE TABLE sales (id integer PRIMARY KEY, amount)")
    for name in ("incoming", "data", "expected"):
        (site.folder / name).mkdir()
    (site.folder / "data" / "server.name").write_text("example\n")
    (site.folder / "r.cpy").write_text("01 R. 05 ID PIC 9. 05 NAME PIC X.")
    configure(site, source.url, "if-available")
    for name in ("shop", "till", "unload"):
        site.run("dbserver", "prepare", name)
    director = site.start_director()
    site.run("dbenterprise", "cache", "shop", "--extract")
    for name, url in {"sqlite": "sqlite:replica.db", "postgres": replica.url, "csv": "csv:csv"}.items():
        site.run("dbclient", "sync", "shop", "--to", url, "--name", name, "--once")
    source.execute(
        "INSERT INTO things (id) VALUES (2), (3), (4)",
        "UPDATE things SET price = price + 1; DELETE FROM things WHERE id = 4; INSERT INTO wanted VALUES (2)",
        "SELECT pg_logical_emit_message(true, 'dbenterprise.writer', 'batch'); UPDATE things SET name = 'x' WHERE id = 2",
        "ALTER TABLE things ADD note text",
    )
    site.close_file()
    source.execute("UPDATE things SET note = 'new' WHERE id = 3")
    till.execute("INSERT INTO sales VALUES (1, 1.5)")
    (site.folder / "incoming" / "r.dat").write_bytes(text("1a2b", 4))
    for name in ("till", "unload"):
        site.tail(name, "--server", f"127.0.0.1:{site.host_port}")
    site.run("dbenterprise", "export", "shop", "1+", "--to", "shop.export")
    for name in ("shop", "west"):
        lines = site.run("dbclient", "tail", name, "--from", "earliest", "--once")
        (site.folder / "expected" / f"{name}.jsonl").write_text(lines)
        site.wait_until_cached(name)
    assert director.stop() == 0
    till.execute("INSERT INTO sales VALUES (2, 'not captured yet')")
    dump = subprocess.check_output(
        [server.bin / "pg_dump", "--no-owner", "--no-acl", "--inserts", replica.url], text=True
    )
    statements = (
        line for line in dump.splitlines(keepends=True) if not line.startswith(("--", "\\", "SET ", "SELECT "))
    )
    (site.folder / "replica.sql").write_text("".join(statements))


def anonymous(entry):
    left_out = entry.name in ("data/run", "data/logs", "data/owner.token") or entry.name.endswith("-shm")
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if left_out else entry


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(PostgresServer()) as server,
        contextlib.closing(Site(Path(folder))) as site,
    ):
        fill(site, server)
        with tarfile.open(sys.argv[1], "w:gz") as archive:
            for name in [
                "data",
                "expected",
                "incoming",
                "csv",
                "r.cpy",
                "till.db",
                "replica.db",
                "replica.sql",
                "shop.export",
            ]:
                archive.add(site.folder / name, name, filter=anonymous)
