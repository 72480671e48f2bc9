"""Each kind of work once, on the Windows programs."""

import contextlib
import json
import os
import shutil
import subprocess
import types
import urllib.request
from pathlib import Path

import grpc

from tests.support import orders, records
from tests.support.databases import Sqlite, same_rows, writing
from tests.support.grpc_client import Client
from tests.support.proxy import Proxy
from tests.support.replicas import same_table
from tests.support.site import ROOT, accepts, free_port, ids, local_source, wait_for
from tests.support.wine import WINDOWS_BIN, WindowsSite


def test_the_demo(windows, tmp_path):
    wrappers = tmp_path / "bin"
    wrappers.mkdir()
    shell = Path(os.environ["WINDOWS_PREFIX"]) / "bin" / "sqlite3.exe"
    for program in [*WINDOWS_BIN.glob("db*.exe"), shell]:
        (wrappers / program.stem).write_text(f'#!/bin/sh\nexec wine "{program}" "$@"\n')
        (wrappers / program.stem).chmod(0o700)
    env = windows.env | {
        "PATH": f"{wrappers}:{windows.env['PATH']}",
        "HOST_PORT": str(windows.host_port),
        "PORT": str(windows.port),
    }
    result = subprocess.run([ROOT / "examples" / "demo.sh"], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("equals the source") == 2


def test_postgres_through_tls_to_each_target_while_processes_are_killed(windows, postgres_shop, postgres_replica):
    # Wine may leave a killed program's socket open, which PostgreSQL would take a minute to notice.
    postgres_shop.execute(f"ALTER ROLE app IN DATABASE {postgres_shop.name} SET wal_sender_timeout = '3s'")
    console = free_port()
    windows.configure(postgres_shop, host='audit_file_size = "64KiB"', more=local_source("west", orders.WEST))
    windows.write_config(
        windows.config_file.read_text().replace("[director]\n", f'[director]\nconsole = "127.0.0.1:{console}"\n')
    )
    windows.run("dbserver", "prepare", "shop")
    director = windows.start_director()
    assert urllib.request.urlopen(f"http://127.0.0.1:{console}/healthz").status == 200
    sync = windows.start("dbclient", "sync", "shop", "--to", postgres_replica.url)
    with writing(postgres_shop, orders.churn) as more:
        for role in ("host", "cache-shop", "worker-1"):
            more(200)
            victim = windows.process_id(role)
            subprocess.run(["wine", "taskkill", "/f", "/pid", str(victim)], env=windows.env, check=True)
            wait_for(lambda role=role, victim=victim: windows.status()["processes"].get(role) != victim)
        director.kill()
        wait_for(lambda: not windows.status()["processes"], "the children to end with their director")
        assert sync.stop() == 0
        windows.use_tls()
        director = windows.start_director()
        more(200)
    windows.sync_to(postgres_replica)
    same_table(postgres_shop, postgres_replica)
    windows.run("dbclient", "snapshot", "west", "--to", "csv:out")
    assert len((windows.folder / "out" / "orders.csv").read_text().splitlines()) == 1 + len(
        postgres_shop.rows(orders.WEST)
    )
    assert director.stop() == 0 and not accepts(windows.host_port)
    assert "damaged" not in windows.run("dbenterprise", "scrub", "shop") + windows.logs()


def ports_of(site):
    """Those that its Wine listens on, as Linux sees them."""
    held = set()
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if f"WINEPREFIX={site.env['WINEPREFIX']}\0".encode() in (process / "environ").read_bytes():
                held |= {os.readlink(link) for link in (process / "fd").iterdir()}
    sockets = [line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines()[1:]]
    return {int(fields[1][-4:], 16) for fields in sockets if fields[3] == "0A" and f"socket:[{fields[9]}]" in held}


def test_the_relay_keeps_the_clients_address_and_cannot_be_gone_around(windows, postgres_shop):
    windows.launch(
        postgres_shop,
        more=local_source("near", settings='key = "k"\nallow = ["127.0.0.1"]')
        + local_source("far", settings='key = "k"\nallow = ["127.0.0.2"]'),
    )

    def answer(port, source, address):
        with contextlib.closing(Proxy(port, address)) as proxy, Client(proxy.port, "k") as client:
            try:
                return client.call("Barrier", source=source) and grpc.StatusCode.OK
            except grpc.RpcError as error:
                return error.code()

    assert answer(windows.port, "far", "127.0.0.2") == answer(windows.port, "near", "127.0.0.1") == grpc.StatusCode.OK
    assert answer(windows.port, "near", "127.0.0.2") != grpc.StatusCode.OK
    assert answer(windows.port, "far", "127.0.0.1") != grpc.StatusCode.OK
    inner = ports_of(windows) - {windows.port, windows.host_port}
    assert {answer(port, "near", "127.0.0.1") for port in inner} == {grpc.StatusCode.UNAUTHENTICATED}


def test_a_trail_of_either_system_opens_on_the_other(windows, site, postgres_shop):
    expected = []
    site.configure(postgres_shop)
    site.run("dbserver", "prepare", "shop")
    windows.configure(postgres_shop)
    for turn, (here, there) in enumerate([(site, windows), (windows, site), (site, windows)]):
        director = here.start_director()
        orders.fill_files(here, postgres_shop, 2, first=1 + 2 * turn)
        expected += [1 + 2 * turn, 2 + 2 * turn]
        assert ids(here.tail("shop")) == expected
        here.wait_until_cached()
        assert director.stop() == 0
        assert "damaged" not in here.run("dbenterprise", "scrub", "shop") + here.logs()
        shutil.move(here.folder / "data", there.folder / "data")


def test_offload_mirror_export_and_enumdisk_in_a_long_path(wine, tmp_path, postgres_shop):
    windows = WindowsSite(wine, tmp_path / "site")
    deep = "/".join(["é" * 60] * 5)
    (windows.folder / "away").mkdir()
    windows.configure(postgres_shop, cache='ring = 1\noffload = ["away"]')
    windows.write_config(f'data_directory = "{deep}"\n' + windows.config_file.read_text())
    windows.run("dbserver", "prepare", "shop")
    director = windows.start_director()
    try:
        orders.fill_files(windows, postgres_shop, 3)
        wait_for(lambda: len(list((windows.folder / deep).rglob("*.audit.dbe-link"))) >= 2, "the offload")
        windows.run("dbenterprise", "mirror", "shop", "--to", "mirror", "--once")
    finally:
        assert director.stop() == 0
    windows.run("dbenterprise", "export", "shop", "1-3", "--to", "all.export")
    assert ids(map(json.loads, windows.run("dbclient", "tail", "shop", "--file", "all.export").splitlines())) == [
        1,
        2,
        3,
    ]
    survey = json.loads(windows.run("enumdisk", "--json", "mirror"))
    assert "C:\\" in [volume["mount"] for volume in survey["volumes"]] and len(survey["trails"]) == 1


def test_record_files_and_copy(windows):
    folder = windows.folder / "incoming"
    folder.mkdir()
    (windows.folder / "c.cpy").write_bytes(b"01 R.\r\n 05 ID PIC S9(5) COMP-3.\r\n 05 NAME PIC X(8).\r\n")
    (windows.folder / "C1.dat").write_bytes(b"".join(records.packed(n, 5) + records.text("Zoë", 8) for n in range(100)))
    files = types.SimpleNamespace(url="files:incoming")
    host = '[host.source.shop.file.c]\npattern = "C*.dat"\nlayout = "c.cpy"\nkey = ["id"]\nsettle = "0s"\n'
    windows.launch(files, host=host + '[host.source.shop.share.in]\ndirectory = "incoming"\nwritable = true\n')
    windows.run("dbenterprise", "copy", "Z:" + str(windows.folder / "C1.dat").replace("/", "\\"), "shop:in/")
    windows.run("dbclient", "sync", "shop", "--to", "sqlite:c.db", "--once")
    same_rows(Sqlite(windows.folder / "c.db").rows("SELECT * FROM c"), [(n, "Zoë") for n in range(100)])
    windows.run("dbenterprise", "copy", "shop:in", "back")
    assert (windows.folder / "back" / "C1.dat").read_bytes() == (folder / "C1.dat").read_bytes()
    assert "cannot give a file" in windows.fail(2, "dbenterprise", "copy", r"shop:in/..\c.cpy", "stolen")
    drive = Path(windows.env["WINEPREFIX"]) / "drive_c"
    inside = WindowsSite(windows.wine, drive / "inside")
    inside.run("dbenterprise", "copy", "shop:in/C1.dat", "C:\\", "--config", f"Z:{windows.config_file}")
    assert (drive / "C1.dat").exists() and not (inside.folder / "C1.dat").exists()


def test_a_cache_folder_removed_in_part_while_it_is_open(windows, postgres_shop):
    windows.launch(postgres_shop)
    orders.fill_files(windows, postgres_shop, 2)
    client = windows.follow("shop")
    client.wait_for_ids([1, 2])
    windows.wait_until_cached()
    subprocess.run(["wine", "cmd", "/c", r"rmdir /s /q data\cache"], env=windows.env, cwd=windows.folder)
    orders.fill_files(windows, postgres_shop, 2, first=3)
    client.wait_for_ids([1, 2, 3, 4])
    assert ids(windows.tail("shop")) == [1, 2, 3, 4]
    windows.wait_until_cached()
    assert "lacks the audit" not in windows.attempt("dbenterprise", "scrub", "shop").stdout + windows.logs()
