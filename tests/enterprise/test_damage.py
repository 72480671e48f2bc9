import subprocess

import pytest

from tests.support import orders
from tests.support.site import ids, local_source, wait_for

WEST = local_source("west", orders.WEST, settings='key = "w"')
MODES = {"running": "", "only": 'read = "only"', "manual and only": 'start = "manual"\nread = "only"'}


def flip(file, at):
    data = bytearray(file.read_bytes())
    data[at] ^= 4
    with file.open("r+b") as opened:
        opened.write(data)


def cut(file):
    with file.open("r+b") as opened:
        opened.truncate(file.stat().st_size - 30)


def spoil_catalog(folder):
    for file in folder.glob("catalog.db*"):
        file.unlink()
    (folder / "catalog.db").write_bytes(b"no database" * 999)


DAMAGE = {
    "flip in a closed file": lambda folder: flip(folder / "00000002.audit", -90),
    "flip in the first header": lambda folder: flip(folder / "00000001.audit", 7),
    "flip in the open file": lambda folder: flip(folder / "00000004.audit", -3),
    "cut of a closed file": lambda folder: cut(folder / "00000003.audit"),
    "cut of the open file": lambda folder: cut(folder / "00000004.audit"),
    "first file missing": lambda folder: [file.unlink() for file in folder.glob("00000001.*")],
    "middle file missing": lambda folder: (folder / "00000002.audit").unlink(),
    "open file missing": lambda folder: (folder / "00000004.audit").unlink(),
    "all files missing": lambda folder: [file.unlink() for file in folder.glob("*.audit")],
    "catalog lost": lambda folder: [file.unlink() for file in folder.glob("catalog.db*")],
    "catalog spoilt": spoil_catalog,
    "flip in the tip": lambda folder: flip(folder / "tip", 25),
}


def fill(site, shop, mode):
    site.launch(shop, cache=MODES[mode], more=WEST)
    orders.fill_files(site, shop, 3)
    orders.insert(shop, 4)
    if "manual" in mode:
        site.run("dbenterprise", "cache", "shop")
    wait_for(
        lambda: ids(site.tail("shop")) == ids(site.tail("west")) == [1, 2, 3, 4] and site.afns("west") == [1, 2, 3, 4]
    )


@pytest.mark.parametrize("mode", MODES)
def test_any_damage_is_fetched_again_and_never_served(site, shop, mode):
    fill(site, shop, mode)
    for name in ("shop", "west"):
        expected, folder = site.tail(name), site.trail(name)
        for kind, damage in DAMAGE.items():
            damage(folder)
            assert site.tail(name, "--name", "reports") == expected, (name, kind)
            if mode == "running":
                site.run("dbenterprise", "scrub", name)
            wait_for(lambda folder=folder: not list(folder.glob("damage/*")), f"{kind} to be mended")
            assert "mended" not in site.run("dbenterprise", "scrub", name) and site.afns(name) == [1, 2, 3, 4], (
                name,
                kind,
            )


def test_scrub_and_the_cache_command_mend_with_no_director(site, shop):
    site.configure(shop, cache='start = "manual"', more=WEST)
    site.run("dbserver", "prepare", "shop")
    site.start_host()
    orders.fill_files(site, shop, 3)
    shop.execute("ALTER TABLE orders ADD COLUMN note")
    shop.execute("INSERT INTO orders (id, region) VALUES (4, 3)")
    site.run("dbenterprise", "cache", "shop", "--extract")
    for kind, damage in DAMAGE.items():
        for name in ("shop", "west"):
            damage(site.trail(name))
        report = site.run("dbenterprise", "scrub", "shop")
        assert report.count("mended") >= 2 and report.count("sound") == 3, (kind, report)
    cut(next(site.trail().glob("*.extract")))
    assert "removed it" in site.run("dbenterprise", "scrub", "shop")
    for name in ("shop", "west"):
        cut(max(site.trail(name).glob("*.audit")))
    site.run("dbenterprise", "cache", "shop")
    assert "mended" not in site.run("dbenterprise", "scrub", "shop")


@pytest.mark.parametrize("mode", ["running", "manual and only"])
@pytest.mark.parametrize("kind", ["flip in a closed file", "first file missing"])
def test_damage_that_upstream_cannot_mend_is_data_loss_with_the_file_named(site, shop, mode, kind):
    fill(site, shop, mode)
    wait_for(lambda: site.run("dbserver", "remove", "shop") and site.afns(kind="audit") == [4])
    file = "00000001.audit" if "first" in kind else "00000002.audit"
    for name in ("shop", "west"):
        DAMAGE[kind](site.trail(name))
    assert file in site.fail(1, "dbclient", "tail", "shop", "--from", "earliest", "--once")
    told = site.fail(1, "dbclient", "tail", "west", "--from", "earliest", "--once", "--key", "w")
    assert file in told and "shop" not in told
    with site.grpc() as client, pytest.raises(Exception, match="DATA_LOSS"):
        client.updates("shop")
    assert file in site.fail(1, "dbenterprise", "scrub", "shop")
    assert file in site.source_status("shop")["fault"]
    assert ids(site.tail("west", start="3:0:0")) == [3, 4]


def test_scrub_reports_damage_on_the_host(site, shop):
    site.launch(shop, cache=None)
    orders.fill_files(site, shop, 2)
    flip(site.trail(kind="audit") / "00000002.audit", -90)
    assert "00000002.audit: bad checksum" in site.fail(1, "dbenterprise", "scrub", "shop")


@pytest.fixture
def small_disk(site):
    disk = site.folder / "data"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=48m,mode=700", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("only root can mount a small disk")
    yield disk
    site.close()
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("left_bytes", [0, 17 << 20])
def test_full_disk_stops_writing_and_resumes_by_itself(site, postgres_shop, small_disk, left_bytes):
    site.launch(postgres_shop, host='audit_file_size = "1MiB"', more=WEST)
    follower = site.follow("west")
    orders.insert(postgres_shop, 1)
    follower.wait_for_ids([1])
    subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/filler", "bs=4096"], capture_output=True)
    with (small_disk / "filler").open("r+b") as filler:
        filler.truncate(filler.seek(0, 2) - left_bytes)
    for key in range(2, 12):
        postgres_shop.execute(
            f"INSERT INTO orders SELECT {key}, 3, 0, string_agg(md5(random()::text), '') FROM generate_series(1, 10000)"
        )
    wait_for(
        lambda: any(cause in site.started[0].err.read_text() for cause in ("is full", "No space")), "the disk to fill"
    )
    if left_bytes:
        wait_for(lambda: "is full" in site.run("dbenterprise", "status"))
        assert site.source_status("shop", "host_sources")["held_log_bytes"] > 1 << 20
    (small_disk / "filler").unlink()
    follower.wait_for_ids(list(range(1, 12)))
    site.wait_until_cached("west")
    assert "mended" not in site.run("dbenterprise", "scrub", "shop")


def test_local_cache_is_mended_from_its_base_while_the_host_is_away(site, shop):
    fill(site, shop, "running")
    site.run("dbenterprise", "quit")
    cut(site.trail() / "00000003.audit")
    cut(site.trail("west") / "00000002.audit")
    report = site.fail(1, "dbenterprise", "scrub", "shop")
    assert "cannot be mended now" in report and "west: sound" in report
    assert "damaged" in site.source_status("shop")["fault"]


def test_caches_outlive_the_hosts_catalog(site, shop):
    fill(site, shop, "running")
    site.run("dbenterprise", "quit")
    DAMAGE["catalog lost"](site.trail(kind="audit"))
    site.start_director()
    assert site.run("dbclient", "tail", "west", "--from", "earliest", "--until", "2", "--format", "count") == "2\n"
    assert "orders" in site.run("dbclient", "describe", "shop")
    assert "dbserver reset shop" in site.fail(1, "dbclient", "tail", "shop", "--once")
