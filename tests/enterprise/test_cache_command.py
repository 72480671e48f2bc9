import os
import pty
import subprocess

import pytest

from tests.support import orders
from tests.support.site import ROOT, ids, local_source, wait_for

MANUAL = 'start = "manual"\n'


@pytest.fixture
def host(site, shop):
    """A host alone, with closed audit files 1 to 6 and an empty 7."""
    site.configure(shop, host='key = "sesame"', cache=MANUAL, more=local_source("west", orders.WEST))
    site.run("dbserver", "prepare", "shop")
    running = site.start_host()
    orders.fill_files(site, shop, 6)
    return running


def cache(site, *words):
    return site.run("dbenterprise", "cache", "shop", *words)


def last_afn(site):
    return site.trail() / "LastAFN.txt"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("3", [3]),
        ("3-5", [3, 4, 5]),
        ("3 - 5", [3, 4, 5]),
        ("3 5", [3, 4, 5]),
        ("3 -5", [3, 4, 5]),
        ("3+", [3, 4, 5, 6]),
        ("3 +", [3, 4, 5, 6]),
        ("", [1, 2, 3, 4, 5, 6]),
    ],
)
def test_range(site, host, words, expected):
    assert f"cached {len(expected)} update" in cache(site, *words.split())
    assert site.afns() == site.afns("west") == expected
    assert last_afn(site).read_text() == f"{expected[-1]}\n"


def test_password_is_the_host_key_and_reaches_no_log(site, host):
    for words in (
        "password sesame 1",
        "PASSWORD = sesame 2",
        "password=sesame 3",
        "password= sesame 4",
        "password =sesame 5",
    ):
        site.run("dbenterprise", "CACHE", "Shop", *words.split())
    assert site.afns() == [1, 2, 3, 4, 5]
    message = site.fail(1, "dbenterprise", "cache", "shop", "password", "mistaken")
    assert "wrong key or password" in message and message.count("\n") == 1
    message += site.fail(2, "dbenterprise", "cache", "shop", "passwrd", "sesame")
    assert "mistaken" not in message + site.logs() and "sesame" not in message + site.logs()


def test_later_runs_resume_and_fetch_no_whole_file_twice(site, shop, host):
    cache(site, "1-2")
    assert "cached 4 updates" in cache(site)
    for key, edit in enumerate(
        [lambda: last_afn(site).write_bytes(b"\xef\xbb\xbf2\r\n"), last_afn(site).unlink], start=7
    ):
        orders.insert(shop, key)
        edit()
        assert "cached 1 update " in cache(site)
        assert last_afn(site).read_text() == "7\n"
    last_afn(site).write_text("two")
    assert "LastAFN.txt must hold one decimal number" in site.fail(2, "dbenterprise", "cache", "shop")


@pytest.mark.parametrize("by", ["range", "LastAFN.txt"])
def test_earlier_files_can_be_added_before_the_cache(site, shop, host, by):
    cache(site, "4-6")
    last_afn(site).write_text("2" if by == "LastAFN.txt" else "6")
    assert "cached 2 updates" in cache(site, *(["2-3"] if by == "range" else []))
    assert site.afns() == site.afns("west") == [2, 3, 4, 5, 6]
    site.configure(shop, cache=MANUAL + 'read = "only"', more=local_source("west", orders.WEST))
    site.start_director()
    assert ids(site.tail("shop")) == ids(site.tail("west")) == [2, 3, 4, 5, 6]


def test_ranges_that_cannot_be_had(site, host):
    fail = lambda status, words: site.fail(status, "dbenterprise", "cache", "shop", *words.split())
    site.run("dbserver", "remove", "shop", "1")
    assert "reversed" in fail(2, "5-3")
    assert "numbered from 1" in fail(2, "0")
    assert "no longer has audit file 1; it has audit files 2 to 7" in fail(1, "1+")
    assert "has not reached audit file 9; it has audit files 2 to 7" in fail(1, "9")
    assert "has not reached audit file 8" in fail(1, "3-8")
    assert site.afns() == []
    cache(site, "4")
    assert "hole in what is here, which is audit file 4" in fail(1, "6")
    assert "hole" in fail(1, "2")
    assert site.afns() == [4]


def test_absent_host_fails_at_once_unless_told_to_wait(site, shop, host):
    host.stop()
    assert "cannot reach" in site.fail(1, "dbenterprise", "cache", "shop")
    site.configure(shop, cache=MANUAL + 'wait = "forever"')
    waiting = site.start("dbenterprise", "cache", "shop")
    wait_for(lambda: "retrying" in waiting.err.read_text())
    site.start_host()
    orders.fill_files(site, shop, 1, first=7)
    wait_for(lambda: site.afns()[-1:] == [7])
    assert "already running" in site.fail(1, "dbenterprise", "cache", "shop")
    assert waiting.running()
    site.run("dbenterprise", "quit")
    assert waiting.wait() == 0 and "cached 7 updates" in waiting.out.read_text()


def test_wait_is_for_more_audit(site, shop, host):
    site.configure(shop, cache=MANUAL + 'wait = "3s"')
    waiting = site.start("dbenterprise", "cache", "shop")
    wait_for(lambda: site.afns()[-1:] == [6])
    orders.insert(shop, 7)
    assert waiting.wait() == 0 and "cached 7 updates" in waiting.out.read_text()


def test_progress_shows_on_a_terminal_only(site, shop, host):
    (logged,) = site.attempt("dbenterprise", "cache", "shop", "1").stderr.splitlines()
    assert logged.endswith("starting one at audit file 1")
    site.configure(shop, cache=MANUAL + 'wait = "0.3s"')
    screen, terminal = pty.openpty()
    subprocess.run(site.command(["dbenterprise", "cache", "shop"]), cwd=site.folder, stderr=terminal, check=True)
    assert b"] shop: audit file" in os.read(screen, 65536)


def test_new_or_changed_local_source_is_built_without_the_host(site, shop, host):
    cache(site)
    host.stop()
    narrowed = local_source("west", "SELECT id FROM orders WHERE id > 4") + local_source(
        "later", "SELECT id FROM orders WHERE id < 3"
    )
    site.configure(shop, cache=MANUAL + 'read = "only"', more=narrowed)
    assert "cannot reach" in site.fail(1, "dbenterprise", "cache", "shop")
    site.start_director()
    assert (ids(site.tail("west")), ids(site.tail("later"))) == ([5, 6], [1, 2])


def test_systemd_unit_runs_the_command(site, host):
    unit = (ROOT / "installer" / "systemd" / "dbenterprise-cache@.service").read_text()
    (command,) = [line.removeprefix("ExecStart=") for line in unit.splitlines() if line.startswith("ExecStart=")]
    program, *words = command.replace("%i", "shop").split()
    site.run(os.path.basename(program), *words)
    assert site.afns() == [1, 2, 3, 4, 5, 6]
