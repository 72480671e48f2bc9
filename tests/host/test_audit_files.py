import datetime
import json

from tests.support import orders
from tests.support.databases import same_sqlite_tables
from tests.support.site import ids, location, wait_for


def afns_of(lines):
    return [location(line["location"])[0] for line in lines]


def test_close_prints_the_file_that_holds_all_that_was_committed(site, any_shop):
    site.configure(any_shop)
    site.run("dbserver", "prepare", "shop")
    orders.fill_files(site, any_shop, 1)  # With no host running.
    site.start_director()
    orders.fill_files(site, any_shop, 2, first=2)
    assert afns_of(site.tail("shop")) == [1, 2, 3]
    info = json.loads(site.run("dbserver", "info", "shop", "--json"))
    assert (info["first_afn"], info["last_afn"]) == (1, 4)


def test_file_closes_by_size(site, postgres_shop):
    site.configure(postgres_shop, host='audit_file_size = "4KiB"')
    site.run("dbserver", "prepare", "shop")
    postgres_shop.execute(
        *(f"INSERT INTO orders VALUES ({key}, 1, 1, md5('{key}') || md5('x{key}'))" for key in range(600))
    )
    site.start_director()
    assert ids(site.tail("shop")) == list(range(600))
    sizes = [file.stat().st_size for file in sorted(site.trail(kind="audit").glob("*.audit"))]
    assert len(sizes) > 3 and all(4096 <= size < 8192 for size in sizes[:-1])


def test_file_closes_by_interval_unless_empty(site, shop):
    site.launch(shop, host='audit_close_every = "0.2s"')
    for key in (1, 2):
        orders.insert(shop, key)
        wait_for(lambda key=key: site.afns(kind="audit")[-1] == key + 1)
    assert afns_of(site.tail("shop")) == [1, 2]


def test_file_closes_at_a_time_of_day(site, shop):
    site.env["TZ"] = "Asia/Tokyo"
    now = datetime.datetime.now(datetime.timezone(datetime.timedelta(hours=9)))
    times = [f"{now + datetime.timedelta(seconds=seconds):%H:%M:%S}" for seconds in range(2, 50, 3)]
    site.launch(shop, host=f"audit_close_at = {json.dumps(times)}")
    orders.insert(shop, 1)
    wait_for(lambda: site.afns(kind="audit") == [1, 2])


def test_file_closes_on_a_layout_change(site, any_shop):
    site.launch(any_shop)
    any_shop.execute("ALTER TABLE orders ADD extra integer")
    (layout, *_) = site.tail("shop")
    assert (layout["type"], layout["columns"][-1]["name"]) == ("layout", "extra")
    assert site.afns(kind="audit") == [1, 2]


def test_on_close_runs_once_a_file_without_a_shell(site, shop):
    script = site.folder / "closed.sh"
    script.write_text('#!/bin/sh\necho "$1|$2|$3|$(basename "$4")" >> closed.txt\n')
    script.chmod(0o755)
    director = site.launch(shop, host='on_close = ["./closed.sh", "$HOME; x"]')
    calls = lambda: (
        (site.folder / "closed.txt").read_text().splitlines() if (site.folder / "closed.txt").exists() else []
    )
    orders.fill_files(site, shop, 2)
    wait_for(lambda: len(calls()) == 2)
    director.stop()
    site.close_file()
    site.start_director()
    wait_for(lambda: "|3|" in calls()[-1])
    assert calls() == [f"$HOME; x|shop|{afn}|0000000{afn}.audit" for afn in (1, 2, 3)]


def test_loose_replication_offers_closed_files_only(site, shop):
    site.launch(shop, host="read_active_audit = false")
    client = site.follow("shop")
    orders.fill_files(site, shop, 1)
    orders.insert(shop, 2)
    assert ids(site.tail("shop")) == ids(site.tail("shop", "--server", f"127.0.0.1:{site.host_port}")) == [1]
    client.wait_for_ids([1])
    site.close_file()
    client.wait_for_ids([1, 2])
    orders.insert(shop, 3)
    same_sqlite_tables(shop, site.sync("shop"))


def test_select_on_a_host_source_keeps_the_rest_on_the_host(site, shop):
    orders.insert(shop, 1)
    site.launch(shop, host=f"select = [{json.dumps(orders.WEST)}]")
    orders.insert(shop, 2, region=4)
    orders.insert(shop, 3)
    assert [line["after"] for line in site.tail("shop", start="clone")] == [
        {"id": key, "region": 3, "amount": key * 10} for key in (1, 3)
    ]
    site.wait_until_cached()
    for file in site.trail().iterdir():
        assert b"hidden" not in file.read_bytes() and b"secret" not in file.read_bytes()
    site.configure(shop, host='select = ["SELECT id FROM orders WHERE id = 2"]')
    wait_for(lambda: "caching anew" in site.logs())
    assert [line["after"] for line in site.tail("shop")] == [{"id": 2}]


def test_remove_keeps_the_open_file(site, shop):
    site.configure(shop)
    site.run("dbserver", "prepare", "shop")
    orders.fill_files(site, shop, 3)
    assert "removed 1 audit file;" in site.run("dbserver", "remove", "shop", "1")
    assert "still open" in site.fail(1, "dbserver", "remove", "shop", "4")
    assert site.afns(kind="audit") == [4]


def test_file_is_kept_until_on_close_has_succeeded(site, shop):
    site.launch(shop, host='on_close = ["sh", "-c", "cp \\"$2\\" archive/"]\nremove_after_reads = 1')
    orders.fill_files(site, shop, 2)
    site.wait_until_cached()
    wait_for(lambda: "on_close: it exited with 1" in site.source_status("shop", "host_sources").get("fault", ""))
    assert site.afns(kind="audit") == [1, 2, 3]
    (site.folder / "archive").mkdir()
    wait_for(lambda: site.afns(kind="audit") == [3])
    assert sorted(file.name for file in (site.folder / "archive").iterdir()) == ["00000001.audit", "00000002.audit"]
