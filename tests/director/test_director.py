import os
import socket

import pytest

from tests.support import orders
from tests.support.databases import Sqlite
from tests.support.site import accepts, ids, local_source, wait_for

WEST = local_source("west", orders.WEST)


@pytest.mark.parametrize("role", ["host", "cache-shop", "worker-1"])
def test_what_dies_is_restarted(site, shop, role):
    site.launch(shop, more=WEST)
    client = site.follow("west")
    orders.insert(shop, 1)
    client.wait_for_ids([1])
    site.kill_role(role)
    orders.insert(shop, 2)
    client.wait_for_ids([1, 2])
    site.wait_until_cached("west")


def test_children_leave_with_a_killed_director_and_its_successor_takes_over(site, shop):
    director = site.launch(shop)
    client = site.follow("shop")
    site.process_id("cache-shop")
    director.kill()
    wait_for(lambda: site.status()["processes"] == {})
    site.start_director().kill()
    site.start_director()
    assert accepts(site.host_port)
    orders.insert(shop, 1)
    client.wait_for_ids([1])
    site.wait_until_cached()


def test_workers_start_on_demand_up_to_a_bound(site, shop):
    site.configure(shop)
    site.write_config(site.config_file.read_text().replace("[director]", "[director]\nworkers = 3"))
    site.run("dbserver", "prepare", "shop")
    director = site.start("dbdirector", "run")
    wait_for(lambda: "listening on" in director.err.read_text() and site.process_id("cache-shop"))
    workers = lambda: sorted(role for role in site.status()["processes"] if role.startswith("worker"))
    assert workers() == []
    for _ in range(5):
        site.follow("shop")
    wait_for(lambda: workers() == ["worker-1", "worker-2", "worker-3"])


def test_changed_configuration_is_taken_up_without_dropping_other_clients(site, shop):
    site.launch(shop, more=WEST)
    orders.insert(shop, 1, 2)
    site.sync("west")
    with site.grpc() as client:
        stream = client.call("Follow", source="shop")
        next(stream)
        old_filter = site.follow("west")
        narrowed = local_source("west", "SELECT id FROM orders WHERE id > 1") + local_source(
            "new", "SELECT id FROM orders"
        )
        site.configure(shop, more=narrowed)
        assert [line["after"] for line in site.tail("west")] == [{"id": 2}]
        assert ids(site.tail("new")) == [1, 2]
        assert old_filter.wait() == 1 and "filter has changed" in old_filter.err.read_text()
        assert Sqlite(site.sync("west")).rows("SELECT * FROM orders") == [(2,)]
        orders.insert(shop, 3)
        assert next(message for message in stream if message.updates).updates[0].after["id"].integer == 3
        stream.cancel()


@pytest.mark.parametrize("broken", ["[source.west\n", local_source("west", "SELECT nothing FROM orders")])
def test_invalid_configuration_leaves_the_old_one_in_force(site, shop, broken):
    site.launch(shop, more=local_source("west", orders.WEST, settings='key = "k"'))
    site.wait_until_cached("west")
    good = site.config_file.read_text()
    site.configure(shop, more=broken)
    wait_for(lambda: "keeping the old one" in site.status().get("fault", ""))
    site.kill_role("worker-1")
    site.kill_role("cache-shop")
    orders.insert(shop, 1)
    assert ids(site.tail("west", "--server", f"127.0.0.1:{site.port}", "--key", "k")) == [1]
    site.write_config(good)
    wait_for(lambda: "fault" not in site.status())


@pytest.mark.parametrize("now", [(), ("--now",)], ids=["at a quiet point", "now"])
def test_pause_resume_and_quit(site, shop, now):
    director = site.launch(shop)
    client = site.follow("shop")
    site.wait_until_cached()
    site.run("dbenterprise", "pause", *now)
    cached = site.source_status("shop")["end"]
    orders.insert(shop, 1)
    assert ids(site.tail("shop", "--server", f"127.0.0.1:{site.host_port}")) == [1]
    wait_for(lambda: [client["state"] for client in site.source_status("shop")["clients"]] == ["paused"])
    assert site.source_status("shop")["end"] == cached and ids(client.lines()) == []
    site.run("dbenterprise", "resume")
    client.wait_for_ids([1])
    site.run("dbenterprise", "quit", *now)
    assert director.wait() == 0 and site.status()["processes"] == {}


def test_notify_starts_caching_and_runs_on_notify(site, make_site, shop):
    far = make_site("far")
    site.write_config(
        f'[host]\nlisten = "127.0.0.1:{site.host_port}"\n[host.source.shop]\ndatabase = "{shop.url}"\n'
        f'key = "sesame"\nnotify = ["127.0.0.1:{far.port}"]\n'
    )
    far.write_config(
        f'[director]\nlisten = "127.0.0.1:{far.port}"\n[source.copy]\nupstream = "127.0.0.1:{site.host_port}"\n'
        'upstream_source = "shop"\nupstream_key = "sesame"\non_notify = ["./notify.sh", "a b;"]\n[source.copy.cache]\nstart = "notify"\n'
    )
    script, calls, gate = far.folder / "notify.sh", far.folder / "calls.txt", far.folder / "gate"
    script.write_text('#!/bin/sh\necho "$1|$2|$3|$4" >> calls.txt\nread -r _ < gate\n')
    script.chmod(0o755)
    calls.touch()
    os.mkfifo(gate)
    called_for = lambda: [int(line.split("|")[-1]) for line in calls.read_text().splitlines()]
    site.run("dbserver", "prepare", "shop")
    host = site.start_host()

    # The director is down, and the host restarts before it is back.
    orders.fill_files(site, shop, 2)
    host.kill()
    site.start_host()
    far.start_director()
    wait_for(lambda: far.afns("copy") == [1, 2] and called_for() == [2])
    assert calls.read_text() == f"a b;|{socket.gethostname()}|copy|2\n"

    # A burst while the command runs becomes one more run.
    orders.fill_files(site, shop, 3, first=3)
    wait_for(lambda: far.afns("copy") == [1, 2, 3, 4, 5])
    site.run("dbserver", "notify", "shop")
    gate.write_text("\n")
    wait_for(lambda: called_for() == [2, 5])

    site.write_config(site.config_file.read_text().replace("sesame", "other"))
    assert "upstream_key" in site.fail(1, "dbserver", "notify", "shop")


def test_refused_configuration_is_taken_up_when_its_key_file_comes(site, shop):
    site.launch(shop, source='key = "k"')
    site.configure(shop, source='key = "k"', more=local_source("west", orders.WEST, settings='key = "file:west.key"'))
    wait_for(lambda: "keeping the old one" in site.attempt("dbenterprise", "check").stdout)
    (site.folder / "west.key").write_text("k")
    wait_for(lambda: "fault" not in site.status())
    assert "its key also opens shop" in site.run("dbenterprise", "check")
