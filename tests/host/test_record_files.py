import os
import random
import subprocess
import types

import pytest

from tests.support.databases import Sqlite, same_rows
from tests.support.records import packed, rdw, text
from tests.support.site import BIN, ROOT, ids, local_source, updates, wait_for

LAYOUT = "01 R. 05 ID PIC 9(6). 05 NAME PIC X(4). 05 AMOUNT PIC S9(5) COMP-3. 05 FILLER PIC X."
KEYED = 'key = "ID"\n'


def records(rows, filler="."):
    return b"".join(
        text(f"{key:06}", 6) + text(name, 4) + packed(amount, 5) + text(filler, 1) for key, name, amount in rows
    )


def numbered(*keys):
    return records((key, "n", key) for key in keys)


def launch(site, settings="", layout=LAYOUT, settle="0s", **more):
    (site.folder / "in").mkdir(exist_ok=True)
    (site.folder / "r.cpy").write_text(layout)
    site.launch(
        types.SimpleNamespace(url="files:in"),
        host=f'[host.source.shop.file.r]\npattern = "R*.dat*"\nlayout = "r.cpy"\nsettle = "{settle}"\n{settings}',
        **more,
    )
    return site.folder / "in"


def deliver(file, data):
    file.with_suffix(".dat.tmp").write_bytes(data)
    file.with_suffix(".dat.tmp").replace(file)


def changes(site):
    return [(line["type"], line.get("before"), line.get("after")) for line in updates(site.tail("shop"))]


def fault(site):
    return site.fail(1, "dbclient", "tail", "shop", "--once")


def test_appended_records_and_new_files_become_creates_once(site):
    folder = launch(site)
    with (folder / "r1.dat").open("wb", buffering=0) as file:
        file.write(numbered(1, 2, 3)[:-5])
        assert ids(site.tail("shop")) == [1, 2]
        site.kill_role("host")
        file.write(numbered(3, 4)[9:])
    (folder / "other.dat").write_bytes(b"not ours")
    deliver(folder / "r2.dat", numbered(5))
    assert ids(site.tail("shop")) == [1, 2, 3, 4, 5]
    (folder / "r1.dat").rename(folder / "r1.dat.1")
    deliver(folder / "r1.dat", numbered(6))
    deliver(folder / "r2.dat", numbered(5, 7))
    assert sorted(ids(site.tail("shop"))) == [1, 2, 3, 4, 5, 6, 7]
    for file in folder.iterdir():
        file.unlink()
    assert sorted(ids(site.tail("shop", start="clone"))) == [1, 2, 3, 4, 5, 6, 7]


def test_appended_file_that_changes_is_not_repeated_unasked(site):
    folder = launch(site)
    deliver(folder / "r.dat", numbered(1, 2))
    site.tail("shop")
    deliver(folder / "r.dat", numbered(3, 2))
    assert "dbserver accept shop 'r.dat'" in fault(site)
    site.run("dbserver", "accept", "shop", "r.dat")
    assert ids(site.tail("shop")) == [1, 2, 3, 2]


def test_each_batch_is_new(site):
    folder = launch(site, 'track = "batch"')
    for keys in ([1, 2], [3]):
        deliver(folder / "r.dat", numbered(*keys))
        site.tail("shop")
    assert ids(site.tail("shop")) == [1, 2, 3]


def test_line_is_taken_only_when_it_is_whole(site):
    folder = launch(site, 'record_format = "lines"\nencoding = "ascii"', "01 R. 05 ID PIC 9. 05 NAME PIC X(9).")
    with (folder / "r.dat").open("wb", buffering=0) as file:
        file.write(b"1one\r\n2tw")
        assert ids(site.tail("shop")) == [1]
        file.write(b"o\n3three")
    assert [after["name"] for _, _, after in changes(site)] == ["one", "two", "three"]
    with (folder / "r.dat").open("ab") as file:
        file.write(b"fold\n")
    assert "no longer begins with the records" in fault(site)


def test_replacement_gives_only_the_differences(site):
    folder = launch(site, KEYED)
    deliver(folder / "r.dat", records([(1, "a", 1), (2, "b", 2), (3, "c", 3)]))
    first = changes(site)
    deliver(folder / "r.dat", records([(4, "d", 4), (3, "c", 3), (2, "b", -2)], filler="?"))
    row = lambda *values: dict(zip(("id", "name", "amount"), values, strict=True))
    assert changes(site) == [
        *first,
        ("delete", row(1, "a", 1), None),
        ("modify", row(2, "b", 2), row(2, "b", -2)),
        ("create", None, row(4, "d", 4)),
    ]
    os.utime(folder / "r.dat")
    assert len(changes(site)) == 6


def test_unfinished_short_or_bad_replacement_changes_nothing(site):
    folder = launch(site, KEYED)
    file = folder / "r.dat"
    deliver(file, numbered(*range(10)))
    site.tail("shop")
    with file.open("wb", buffering=0) as rewritten:
        rewritten.write(numbered(*range(8)))
        wait_for(lambda: "to be complete" in site.source_status("shop", "host_sources").get("fault", ""))
        assert site.source_status("shop", "host_sources")["state"] == "waiting" and site.is_healthy()
        assert "to be complete" in site.run("dbenterprise", "check")
        rewritten.write(numbered(8, 9))
    for data, cause in [
        (b"", "0 records where there were 10"),
        (numbered(*range(9), 3), "have id = 3"),
        (numbered(*range(9))[:-1], "no multiple"),
        (numbered(*range(9)) + bytes(14), "record 10: the key item id has no value"),
        (numbered(1, 2), "2 records"),
    ]:
        deliver(file, data)
        assert cause in fault(site)
    site.run("dbserver", "accept", "shop", "r.dat")
    assert [kind for kind, _, _ in changes(site)] == ["create"] * 10 + ["delete"] * 8


def test_done_marker_and_dated_unloads(site):
    folder = launch(site, KEYED + 'done_suffix = ".done"')
    for day, keys in enumerate([(1, 2), (2, 3)]):
        (folder / f"r{day}.dat").write_bytes(numbered(*keys))
        wait_for(
            lambda day=day: f"r{day}.dat to be complete" in site.source_status("shop", "host_sources").get("fault", "")
        )
        (folder / f"r{day}.dat.done").touch()
        assert ids(site.tail("shop", start="clone"))[-1] == keys[-1]
    os.utime(folder / "r1.dat", (1, 1))
    assert "r1.dat is the last by name, but r0.dat was written later" in fault(site)
    os.utime(folder / "r0.dat", (0, 0))
    (folder / "r1.dat").unlink()
    assert ids(site.tail("shop")) == [1, 2, 1, 3]


def test_older_unload_does_not_come_back_when_the_newest_is_archived(site):
    folder = launch(site, KEYED)
    deliver(folder / "r1.dat", numbered(1))
    deliver(folder / "r2.dat", numbered(2))
    replica = Sqlite(site.sync("shop"))
    (folder / "r2.dat").unlink()
    (site.folder / "r.cpy").write_text(LAYOUT.replace("FILLER", "MARK"))
    assert "r2.dat is gone" in fault(site)
    (site.folder / "r.cpy").write_text(LAYOUT)
    deliver(folder / "r1.dat", numbered(1))
    wait_for(lambda: "r1.dat comes before r2.dat" in fault(site))
    assert replica.rows("SELECT id FROM r") == [(2,)]
    site.run("dbserver", "accept", "shop", "r1.dat")
    assert Sqlite(site.sync("shop")).rows("SELECT id FROM r") == [(1,)]


@pytest.mark.parametrize("tracking", [KEYED, 'track = "replace"'])
def test_random_unloads_through_kills_keep_filtered_replicas_equal(site, replica, tracking):
    folder = launch(site, tracking, more=local_source("rich", "SELECT * FROM r WHERE amount > 0"))
    dice = random.Random(1)
    for _ in range(4):
        keys = dice.sample(range(9000), 6000) if tracking == KEYED else dice.choices(range(3000), k=6000)
        rows = [(key, dice.choice("ab"), dice.randint(-1, 2)) for key in keys]
        deliver(folder / "r.dat", records(rows))
        site.kill_role("host")
        site.sync_to(replica, source="rich")
        same_rows(replica.rows("SELECT id, name, amount FROM r"), [row for row in rows if row[2] > 0])
    site.run("dbclient", "verify", "rich", "--to", replica.url)


def test_zero_byte_in_text_follows_one_rule_for_sync_and_verify(site, replica):
    deliver(launch(site, KEYED) / "r.dat", records([(1, "a\0b", 1)]))
    site.sync_to(replica)
    assert replica.rows("SELECT name FROM r") == [("a\0b" if isinstance(replica, Sqlite) else "a\u2400b",)]
    site.run("dbclient", "verify", "shop", "--to", replica.url)


SEGMENTS = """01 R. 05 KIND PIC X. 05 ID PIC 9.
  05 FIRM. 10 N PIC 9. 10 SITE OCCURS 2 DEPENDING N. 15 TOWN PIC X. 15 PHONE PIC 9 OCCURS 2.
  05 STAFF REDEFINES FIRM. 10 WHO PIC X."""
TYPES = """record_format = "rdw"\nskip = "kind = 'H'"\ntypes = { firm = "kind = 'F'", staff = "kind = 'S'" }\nchildren = ["site"]\n"""


@pytest.mark.parametrize("key", ["", 'key = ["id", "who"]'])
def test_record_types_and_occurs_become_data_sets(site, key):
    folder = launch(site, TYPES + key, SEGMENTS)
    write = lambda *lines: deliver(folder / "r.dat", rdw(line.encode("cp037") for line in lines))
    write("Header", "F12a12b34", "S1x", "S1y", "F21c56")
    replica = Sqlite(site.sync("shop"))
    assert replica.tables() == ["r_firm", "r_firm_site", "r_staff"]
    parents = [(1,), (1,), (2,)] if key else [("r.dat", 2), ("r.dat", 2), ("r.dat", 5)]
    sites = [(1, "a", 1, 2), (2, "b", 3, 4), (1, "c", 5, 6)]
    same_rows(
        replica.rows("SELECT * FROM r_firm_site"), [parent + each for parent, each in zip(parents, sites, strict=True)]
    )
    assert replica.rows("SELECT phone_2 FROM r_firm_site WHERE site_index = 2") == [(4,)]
    same_rows(replica.rows("SELECT * FROM r_staff"), [("S", 1, "x"), ("S", 1, "y")])
    write("Header", "F12a12b34", "S1x", "S1y", "F21c56", "Q1")
    assert "record 6, item kind" in fault(site) and "fit no record type" in fault(site)


def test_edited_layout_reloads_the_data_set(site):
    folder = launch(site, KEYED)
    deliver(folder / "r.dat", numbered(1, 2))
    site.sync("shop")
    (site.folder / "r.cpy").write_text("* A remark.\n" + LAYOUT)
    assert len(changes(site)) == 2
    (site.folder / "r.cpy").write_text(LAYOUT.replace("FILLER", "MARK"))
    assert Sqlite(site.sync("shop")).rows("SELECT * FROM r") == [(1, "n", 1, "."), (2, "n", 2, ".")]


def test_snapshot_needs_no_server(site):
    (site.folder / "r.cpy").write_text(LAYOUT)
    (site.folder / "r.dat").write_bytes(numbered(1))
    site.run("dbenterprise", "init", "files:.", "--name", "shop")
    site.write_config(site.config_file.read_text().replace("records.cpy", "r.cpy").replace(":8099", f":{site.port}"))
    site.run("dbclient", "snapshot", "shop", "--to", "csv:out")
    assert (site.folder / "out/records.csv").read_text().split() == ["id,name,amount", "1,n,1"]


def test_example(site):
    environment = site.env | {
        "PATH": f"{BIN}:{site.env['PATH']}",
        "HOST_PORT": str(site.host_port),
        "PORT": str(site.port),
    }
    result = subprocess.run(
        [ROOT / "examples/record-files/run.sh"], env=environment, capture_output=True, text=True, check=True
    )
    assert result.stdout.endswith("1001|Åsa Lindqvist|250.75\n1004|Noor Haddad|12.00\n")
