"""The MSI and the service, with the host on Linux."""

import json
import shutil
import subprocess

import pytest

from tests.support import orders
from tests.support.databases import Sqlite, same_rows, writing
from tests.support.site import ROOT, accepts, local_source, wait_for
from tests.support.wine import WindowsSite

pytestmark = pytest.mark.timeout(600)


def test_the_installed_service_serves_both_systems_across_restarts(fresh_wine, site, postgres_shop, tmp_path):
    wine, source = fresh_wine, postgres_shop
    site.configure(source, host='key = "host"\naudit_file_size = "64KiB"')
    site.run("dbserver", "prepare", "shop")
    site.start_host()

    package = max(ROOT.glob("build/dist/*.msi"))
    programs, home = wine.drive / "Program Files" / "dbenterprise", wine.drive / "ProgramData" / "dbenterprise"
    wine.run("msiexec", "/i", package, "/qn")
    assert home.is_dir() and (programs / "sample.toml").exists()
    path = wine.run("reg", "query", r"HKLM\System\CurrentControlSet\Control\Session Manager\Environment", "/v", "PATH")
    assert r"C:\Program Files\dbenterprise" in path
    admin, user = WindowsSite(wine, home, programs), WindowsSite(wine, tmp_path / "elsewhere", programs)
    assert "dbenterprise init" in user.fail(2, "dbdirector", "start")
    admin.write_config("[source.shop]\nupstraem = 1\n")
    assert "upstraem" in user.fail(2, "dbdirector", "start")
    assert "upstraem" in wine.events.read_text()

    admin.write_config(
        f'[director]\nlisten = "127.0.0.1:{admin.port}"\n'
        f'[source.shop]\nupstream = "127.0.0.1:{site.host_port}"\nupstream_key = "host"\ndirect_disk = false\n[source.shop.cache]\n'
        + local_source("west", orders.WEST, settings='key = "west"')
    )
    user.run("dbdirector", "start")
    assert accepts(admin.port)
    reach = ("--server", f"127.0.0.1:{admin.port}", "--key", "west")

    def replicas_are_equal():
        for client in (site, user):
            client.run("dbclient", "sync", "west", "--to", "sqlite:west.db", "--once", *reach)
            same_rows(source.rows(orders.WEST), Sqlite(client.folder / "west.db").rows("SELECT * FROM orders"))

    with writing(source, orders.churn) as more:
        more()
        syncs = [client.start("dbclient", "sync", "west", "--to", "sqlite:west.db", *reach) for client in (site, user)]
        wait_for(lambda: user.served_from("west") == ["local cache"] * 2, "both clients")
        user.run("dbdirector", "stop")
        assert not accepts(admin.port) and not user.status()["processes"]
        more(200)
        user.run("dbdirector", "start")
        wait_for(lambda: len(user.served_from("west")) == 2, "both clients to come back")
        more(200)
    for sync in syncs:
        assert sync.running() and sync.stop() == 0, sync.err.read_text()
    replicas_are_equal()
    assert all(line in wine.events.read_text() for line in ("listening on", "stopping", "stopped"))
    assert b"hidden" not in b"".join(file.read_bytes() for file in admin.trail("west").glob("*.audit"))

    wine.close()
    orders.insert(source, -1)
    wine.boot()
    wait_for(lambda: accepts(admin.port), "the service to start at boot")
    replicas_are_equal()

    admin.write_config(
        admin.config_file.read_text().replace("[source.shop.cache]", '[source.shop.cache]\nstart = "manual"')
    )
    wait_for(lambda: "cache-shop" not in user.status()["processes"])
    closed = site.close_file()
    wine.run("cmd", "/c", r"C:\Program Files\dbenterprise\cache.bat", "shop")
    assert int((admin.trail() / "LastAFN.txt").read_text()) >= closed

    moved = admin.config_file.rename(home / "moved.toml")
    user.run("dbdirector", "install", "--config", r"C:\ProgramData\dbenterprise\moved.toml")
    # Another build of the same version is an upgrade too.
    upgrade = shutil.copy(package, tmp_path / "upgrade.msi")
    code = "{9D0C1F0E-5B1A-4B0F-8C55-3C1B7B6A0001}"
    subprocess.run(
        ["msibuild", upgrade, "-q", f"UPDATE Property SET Value = '{code}' WHERE Property = 'ProductCode'"], check=True
    )
    subprocess.run(["msibuild", upgrade, "-s", "dbenterprise", "dbenterprise", "x64;1033", code], check=True)
    wine.run("msiexec", "/i", upgrade, "/qn")
    orders.insert(source, -2)
    replicas_are_equal()

    moved.rename(admin.config_file)
    cached = admin.afns()
    wine.run("msiexec", "/x", upgrade, "/qn")
    assert not accepts(admin.port) and not list(programs.glob("*.exe"))
    assert wine.attempt("sc", "query", "dbenterprise").returncode != 0
    assert admin.config_file.exists() and admin.afns() == cached
    assert json.loads(site.run("dbenterprise", "status", "--json", "--config", admin.config_file))["sources"]
