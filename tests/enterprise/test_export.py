import json

import pytest

from tests.support import orders
from tests.support.databases import Sqlite
from tests.support.replicas import same_table
from tests.support.site import ids, local_source, updates, wait_for

RING = 'ring = 2\noffload = ["{0}-a", "{0}-b"]\noffload_size = "700"\n'


def own_afns(folder):
    return sorted(int(file.stem) for file in folder.glob("*.audit") if not file.is_symlink())


def offloaded(site, folder):
    return sorted(int(file.stem) for file in (site.folder / folder).glob("*/*.audit"))


def read(site, file, *words, source="shop"):
    return [json.loads(line) for line in site.run("dbclient", "tail", source, "--file", file, *words).splitlines()]


@pytest.mark.parametrize("kind", ["audit", "cache"])
def test_older_files_fill_the_offload_folders_in_order_and_stay_readable(site, shop, kind):
    for name in ("off-a", "off-b"):
        (site.folder / name).mkdir()
    site.launch(
        shop,
        **(
            {"host": RING.format("off"), "cache": None}
            if kind == "audit"
            else {"cache": RING.format("off") + 'read = "only"'}
        ),
    )
    orders.fill_files(site, shop, 4)
    orders.insert(shop, 5)
    wait_for(lambda: own_afns(site.trail(kind=kind)) == [4, 5] and len(site.tail("shop")) == 5)
    assert (offloaded(site, "off-a"), offloaded(site, "off-b")) == ([1, 2], [3])
    assert ids(site.tail("shop")) == [1, 2, 3, 4, 5] and "mended" not in site.run("dbenterprise", "scrub", "shop")
    site.run("dbenterprise", "export", "shop", "2-4", "--to", "both")
    assert read(site, "both") == site.tail("shop", "--until", "4", start="2:0:0")

    site.close_file()
    orders.fill_files(site, shop, 2, first=6)
    wait_for(lambda: "every offload folder is full" in site.run("dbenterprise", "status"))
    assert own_afns(site.trail(kind=kind))[:2] == [5, 6]

    (site.folder / "off-a").rename(site.folder / "unmounted")
    with site.grpc() as client, pytest.raises(Exception, match="is its disk mounted"):
        client.updates("shop")
    (site.folder / "unmounted").rename(site.folder / "off-a")
    if kind == "audit":
        site.run("dbserver", "remove", "shop", "1")
        assert offloaded(site, "off-a") != [1, 2] and ids(site.tail("shop"))[0] == 2


def test_offload_disk_that_is_away_is_named_and_not_written_to(site, shop):
    site.launch(shop, host='ring = 1\noffload = ["off"]', cache=None)
    wait_for(lambda: "mount its disk" in site.run("dbenterprise", "status"))
    (site.folder / "off").mkdir()
    orders.fill_files(site, shop, 2)
    wait_for(lambda: own_afns(site.trail(kind="audit")) == [3])
    (site.folder / "off").rename(site.folder / "unmounted")
    (site.folder / "off").mkdir()
    orders.fill_files(site, shop, 1, first=3)
    wait_for(lambda: "mount its disk" in site.run("dbenterprise", "status"))
    site.run("dbenterprise", "quit")
    assert not list((site.folder / "off").iterdir())
    report = site.fail(1, "dbenterprise", "check")
    assert "mount its disk" in report and "reset" not in report
    assert "is its disk mounted" in site.fail(1, "dbserver", "prepare", "shop")


def test_damaged_file_is_not_offloaded(site, shop):
    (site.folder / "off").mkdir()
    site.launch(shop, cache=None)
    orders.fill_files(site, shop, 3)
    file = site.trail(kind="audit") / "00000001.audit"
    file.write_bytes(file.read_bytes().replace(b"hidden", b"hiddem"))
    site.configure(shop, host='ring = 1\noffload = ["off"]', cache=None)
    wait_for(lambda: "bad checksum" in site.run("dbenterprise", "status"))
    assert own_afns(file.parent) == [1, 4] and offloaded(site, "off") == [2, 3]


def test_exports_carry_a_replica_across_an_air_gap(site, make_site, any_shop, replica):
    site.launch(any_shop, more=local_source("west", orders.WEST))
    orders.insert(any_shop, 100)
    site.run("dbenterprise", "export", "west", "--extract", "--to", "first")
    site.close_file()
    orders.fill_files(site, any_shop, 3, first=2)
    orders.insert(any_shop, 5, region=4)
    site.run("dbenterprise", "export", "west", "1-2", "--to", "second")
    site.run("dbenterprise", "quit")
    site.run("dbenterprise", "export", "west", "3+", "--to", "third")
    assert b"secret" not in (site.folder / "first").read_bytes() + (site.folder / "third").read_bytes()

    far = make_site("far")
    words = lambda file, *more: ("dbclient", "sync", "west", "--file", site.folder / file, "--to", replica.url, *more)
    keys = lambda: [key for (key,) in replica.rows("SELECT id FROM orders ORDER BY 1")]
    assert "export with --extract" in far.fail(1, *words("second"))
    far.run(*words("first"))
    assert "would leave a gap" in far.fail(1, *words("third")) and keys() == [100]
    for file in ("second", "second", "first"):
        far.run(*words(file))
    assert keys() == [2, 100]
    far.run(*words("third", "--until", "3"))
    assert keys() == [2, 3, 100]
    assert "before --until" in far.fail(1, *words("third", "--until", "9"))
    far.run(*words("third"))
    assert keys() == [2, 3, 4, 100]


def test_roll_forward_to_a_time_through_a_layout_change_and_a_large_value(site, postgres_shop):
    site.launch(postgres_shop)
    site.run("dbenterprise", "cache", "shop", "--extract")
    postgres_shop.execute(
        "ALTER TABLE orders ADD COLUMN note text",
        "INSERT INTO orders VALUES (1, 1, 1, '', (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 200000) n))",
    )
    ((moment,),) = postgres_shop.rows("SELECT clock_timestamp()")
    postgres_shop.execute("INSERT INTO orders VALUES (2)")
    site.run("dbenterprise", "export", "shop", "1+", "--to", "audit")
    assert updates(read(site, "audit")) == site.tail("shop")
    assert ids(read(site, "audit", "--until", moment.isoformat())) == [1]
    site.run("dbenterprise", "export", "shop", "--extract", "--to", "whole")
    same_table(postgres_shop, Sqlite(site.sync("shop", "--file", "whole")))


def test_bad_ranges_and_bad_files_are_refused(site, shop):
    site.launch(shop)
    orders.fill_files(site, shop, 3)
    for words, cause in [(["9"], "is not here"), (["3-4"], "not closed yet"), (["1", "--extract"], "extract")]:
        assert cause in site.fail(1, "dbenterprise", "export", "shop", *words, "--to", "out")
    assert not list(site.folder.glob("out*"))
    site.run("dbenterprise", "export", "shop", "--to", "out")
    assert "exists already" in site.fail(1, "dbenterprise", "export", "shop", "--to", "out")
    assert "an export of shop" in site.fail(2, "dbclient", "tail", "west", "--file", "out")
    whole = (site.folder / "out").read_bytes()
    for damaged in (whole[:-20], whole[:-30], whole.replace(b"hidden-3", b"hiddem-3")):
        (site.folder / "bad").write_bytes(damaged)
        assert "hidden" not in site.fail(1, "dbclient", "tail", "shop", "--file", "bad")
