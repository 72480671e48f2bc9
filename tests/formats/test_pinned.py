"""Stored data that earlier versions wrote must open whole. Never change an archive; see pin.py."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.formats.pin import configure
from tests.support.databases import Sqlite
from tests.support.records import text
from tests.support.site import ids


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.gz")), ids=lambda file: file.name)
def pinned(site, request):
    with tarfile.open(request.param) as archive:
        archive.extractall(site.folder)
    (site.folder / "data/audit/shop").rename(site.folder / "audit")
    configure(site, "audit:audit", read="only")
    site.start_director()
    return site


def expected(site, name):
    return [json.loads(line) for line in (site.folder / "expected" / f"{name}.jsonl").read_text().splitlines()]


def test_there_is_an_archive():
    assert (Path(__file__).parent / "version-1.tar.gz").exists()


def test_audit_files_catalogs_caches_and_exports(pinned):
    host = ("--server", f"127.0.0.1:{pinned.host_port}")
    assert {line["type"] for line in expected(pinned, "shop")} >= {"create", "modify", "delete", "layout"}
    for way in (host, (), ("--file", "shop.export")):
        assert pinned.tail("shop", *way) == expected(pinned, "shop")
    assert pinned.tail("west") == expected(pinned, "west")
    extracted = next(line["after"] for line in pinned.tail("shop", start="clone") if "name" in line.get("after", {}))
    assert (extracted["big"], extracted["price"], extracted["name"]) == (9007199254740993, "9.50", "Zoë")
    assert {"sqlite", "postgres", "csv"} <= {reader["name"] for reader in pinned.source_status("shop")["readers"]}
    assert "damaged" not in pinned.run("dbenterprise", "scrub", "shop") + pinned.logs()


def test_targets_go_on_from_their_positions(pinned, postgres):
    postgres.execute((pinned.folder / "replica.sql").read_text())
    for replica in (Sqlite(pinned.folder / "replica.db"), postgres):
        replica.execute("INSERT INTO wanted VALUES (99)")  # A new clone would remove it.
        pinned.sync_to(replica)
        assert replica.rows("SELECT id, name, note FROM things ORDER BY id") == [
            (1, "Zoë", None),
            (2, "x", None),
            (3, None, "new"),
        ]
        assert replica.rows("SELECT id FROM wanted ORDER BY id") == [(1,), (2,), (3,), (99,)]
    pinned.run("dbclient", "sync", "shop", "--to", "csv:csv", "--once")
    lines = (pinned.folder / "csv" / "wanted.csv").read_text().splitlines()[1:]
    assert [(line.split(",")[0], line[-1]) for line in lines] == [("extract", "1"), ("extract", "3"), ("create", "2")]


def test_capture_goes_on(pinned):
    host = ("--server", f"127.0.0.1:{pinned.host_port}")
    assert ids(pinned.tail("till", *host)) == [1, 2]
    (pinned.folder / "incoming" / "r.dat").write_bytes(text("1a2c", 4))
    assert [(line["type"], line["after"]["name"]) for line in pinned.tail("unload", *host)] == [
        ("create", "a"),
        ("create", "b"),
        ("modify", "c"),
    ]
