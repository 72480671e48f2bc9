import itertools
import json
import shutil
import stat
from pathlib import Path

import grpc
import pytest

from tests.faults.nemesis import family
from tests.support import orders
from tests.support.console import Console
from tests.support.grpc_client import Client, messages
from tests.support.site import ids, local_source, wait_for


def init(site, *words):
    site.run("dbenterprise", "init", *words, "--name", "shop", "--tls")
    text = site.config_file.read_text().replace(":5000", f":{site.host_port}").replace(":8099", f":{site.port}")
    site.write_config(text.replace('key = "tls/server.key" }', 'key = "tls/server.key", client_ca = "tls/ca.pem" }'))


def test_init_makes_certificates_that_both_ends_check(site, make_site, shop):
    init(site, shop.url, "--tls-name", "db1.example.com")
    site.run("dbserver", "prepare", "shop")
    site.start_director()
    orders.insert(shop, 1)
    assert ids(site.tail("shop")) == [1] and site.close_file() == 1
    stranger = make_site("stranger")
    init(stranger, shop.url)
    stranger.config_file.unlink()

    def reach(ca, certificate):
        identity = (
            ["--certificate", f"{certificate}/tls/client.pem", "--certificate-key", f"{certificate}/tls/client.key"]
            if certificate
            else []
        )
        return stranger.start(
            "dbclient",
            "tail",
            "shop",
            "--from",
            "earliest",
            "--once",
            "--server",
            f"localhost:{site.port}",
            "--key",
            site.owner_token(),
            "--ca",
            f"{ca}/tls/ca.pem",
            *identity,
        )

    good, *bad = [
        reach(*pair)
        for pair in [
            (site.folder, site.folder),
            (site.folder, None),
            (site.folder, stranger.folder),
            (stranger.folder, site.folder),
        ]
    ]
    assert good.wait() == 0 and ids(good.lines()) == [1]
    assert [(client.wait(), client.lines()) for client in bad] == [(1, [])] * 3
    assert "refused a TLS connection" in site.logs()


def test_two_machines_with_client_certificates_and_notify(make_site, shop):
    near, far = make_site("near"), make_site("far")
    init(near, shop.url, "--host-only")
    far.host_port = near.host_port
    init(far, "--upstream", "127.0.0.1:5000")
    shutil.copy(near.folder / "host.key", far.folder)
    shutil.copy(near.folder / "tls/ca.pem", far.folder / "host-ca.pem")
    identity = lambda site: f'{{ certificate = "{site.folder}/tls/client.pem", key = "{site.folder}/tls/client.key" }}'
    near.write_config(
        near.config_file.read_text()
        + f'notify = ["127.0.0.1:{far.port}"]\nnotify_ca = "{far.folder}/tls/ca.pem"\nnotify_tls = {identity(far)}\n'
    )
    far.write_config(
        far.config_file.read_text().replace(
            "[source.shop.cache]", f'upstream_tls = {identity(near)}\n[source.shop.cache]\nstart = "notify"'
        )
    )
    near.run("dbserver", "prepare", "shop")
    near.start_host()
    far.start_director()
    orders.fill_files(near, shop, 1)
    wait_for(lambda: 1 in far.afns())
    assert ids(far.tail("shop")) == [1]


def test_owner_token_goes_to_no_server_with_another_certificate(site, make_site, shop):
    impostor = make_site("impostor")
    impostor.port, impostor.host_port = site.port, site.host_port
    for each in (site, impostor):
        init(each, shop.url)
    impostor.write_config(impostor.config_file.read_text().replace(', client_ca = "tls/ca.pem"', ""))
    impostor.run("dbserver", "prepare", "shop")
    impostor.start_director()
    assert "not the configured one" in site.fail(1, "dbclient", "sources")
    assert "key" not in impostor.logs()


def test_keys_rotate_without_a_stop(site, shop):
    keys, mine = site.folder / "shop.key", site.folder / "mine.key"
    for file in (keys, mine):
        file.write_text("old\n")
    site.launch(shop, source='key = "file:shop.key"')
    rotating, stale, owner = (
        site.follow("shop", "--key", "file:mine.key"),
        site.follow("shop", "--key", "old"),
        site.follow("shop"),
    )
    keys.write_text("new\r\nold\r\n")
    for key in ("old", "new"):
        site.tail("shop", "--key", key)
    mine.write_text("new\n")
    keys.write_text("new\n")
    (site.folder / "token").write_text("another\n")
    (site.folder / "token").replace(site.folder / "data/owner.token")
    written = []

    def write_until_cut_off():
        written.append(len(written))
        orders.insert(shop, written[-1])
        return not stale.running()

    wait_for(write_until_cut_off, "the withdrawn key to be cut off")
    assert stale.wait() == 1 and "wrong key" in stale.err.read_text()
    for client in (rotating, owner):
        client.wait_for_ids(written)


def test_key_reaches_no_reader_of_another_source_or_of_the_product(site, shop):
    site.launch(shop, source='key = "s"', more=local_source("west", orders.WEST, cache=None, settings='key = "w"'))
    site.sync("west", "--key", "w", "--name", "reports")
    readers = lambda kind="sources": [reader["name"] for reader in site.source_status("shop", kind)["readers"]]
    wait_for(lambda: readers("host_sources"))
    before = readers(), readers("host_sources")
    with site.grpc("s") as client:
        position = client.call("Barrier", source="shop")
        for name in ("reports", "west/reports", "cache"):
            client.call("Acknowledge", source="shop", reader=name, position=position)
            client.call("Acknowledge", source="shop", reader=name, position=position, forget=True)
        with pytest.raises(grpc.RpcError, match="does not start with"):
            client.call("Acknowledge", source="shop", reader=before[0][0], position=position, forget=True)
    assert (readers(), readers("host_sources")) == before


def test_files_are_private_and_secrets_appear_nowhere(site, postgres_shop):
    site.env["DBENTERPRISE_KEY"] = "secret-west"
    site.configure(
        postgres_shop,
        host='key = "secret-host"',
        source='key = "secret-shop"\nupstream_key = "secret-host"',
        more=local_source(
            "west", "SELECT id, hash(secret) AS h FROM orders", settings='key = "secret-west"\nmask_key = "secret-mask"'
        ),
    )
    shown = site.run("dbserver", "prepare", "shop")
    director = site.start_director()
    orders.fill_files(site, postgres_shop, 1)
    site.sync("west")
    shown += site.fail(1, "dbclient", "describe", "shop") + site.fail(1, "dbclient", "sources", "--key", "secret-wrong")
    for words in (["status"], ["status", "--json"], ["check"], ["scrub", "shop"]):
        shown += site.run("dbenterprise", *words)
    shown += "".join(Path(f"/proc/{member}/cmdline").read_text() for member in family(director.process.pid))
    shown += site.logs() + director.err.read_text()
    assert "refused 127.0.0.1: wrong key or" in site.logs() and "refused 127.0.0.1: wrong key: it" in site.logs()
    for secret in ("secret-", "sesame", site.owner_token()):
        assert secret not in shown
    files = [site.folder / "data", *(site.folder / "data").rglob("*")]
    assert [file for file in files if file.exists() and file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)] == []


def test_no_call_of_either_server_answers_a_key_that_is_not_the_sources(site, shop):
    """It takes the calls from the .proto files, so a new one is covered by itself."""
    (site.folder / "box").mkdir()
    host = 'key = "h"\n[host.source.shop.share.box]\ndirectory = "box"\nwritable = true\n'
    host += '[host.source.other]\ndatabase = "sqlite:other.db"\nkey = "other"\n'
    console = Console(site).launch(
        shop,
        director='metrics_key = "metrics"',
        host=host,
        source='key = "s"',
        more=local_source("west", orders.WEST, settings='key = "west"'),
    )
    methods = [
        method
        for file in ("replication", "control", "transfer")
        for service in messages(file).DESCRIPTOR.services_by_name.values()
        for method in service.methods
        if method.name != "ListSources"
    ]
    assert len(methods) >= 13
    for method, port, key in itertools.product(
        methods, (site.port, site.host_port), (None, "other", "west", "metrics")
    ):
        fields = method.input_type.fields_by_name
        values = {"place": {"source": "shop", "share": "box"}, "source": "shop", "host": "db1", "reader": "r"}
        request = method.input_type._concrete_class(**{name: value for name, value in values.items() if name in fields})
        with Client(port, key) as client, pytest.raises(grpc.RpcError) as refusal:
            call = client.channel.unary_stream(f"/{method.containing_service.full_name}/{method.name}")
            next(call(request.SerializeToString(), metadata=client.metadata, timeout=60))
        assert refusal.value.code().name in ("UNAUTHENTICATED", "PERMISSION_DENIED", "UNIMPLEMENTED"), (
            method.name,
            key,
        )
    for call, key in itertools.product(("status", "settings", "save", "log", "preview"), ("s", "h", "west", "metrics")):
        assert console.request(f"/api/{call}", {}, key)[0] == 401


def test_what_moves_data_keeps_it_private_and_shows_no_secret(site, postgres_shop, postgres_replica):
    (site.folder / "away").mkdir()
    console = Console(site).launch(
        postgres_shop,
        host='key = "secret-host"',
        source='upstream_key = "secret-host"',
        cache='ring = 1\noffload = ["away"]',
        more=local_source("west", orders.WEST) + f'[client.copy]\nsource = "west"\nto = "{postgres_replica.url}"\n',
    )
    orders.fill_files(site, postgres_shop, 3)
    shown = site.run("dbenterprise", "mirror", "shop", "--to", "mirror", "--once", "--extract")
    shown += site.run("dbenterprise", "export", "west", "--extract", "--to", "west.export")
    shown += site.fail(1, "dbclient", "sync", "shop", "--to", postgres_replica.url, "--two-way", "--once")
    wait_for(
        lambda: (
            list((site.folder / "away").glob("*/*.audit"))
            and postgres_replica.rows("SELECT FROM pg_class WHERE relname = 'orders'")
        )
    )
    shown += site.run("dbenterprise", "status", "--json") + site.run("enumdisk", "--json", ".") + site.logs()
    shown += "".join(json.dumps(console.call(call)) for call in ("status", "settings", "log")) + str(console.metrics())
    shown += "".join(Path(f"/proc/{member}/cmdline").read_text() for member in family(console.director.process.pid))
    for secret in ("secret-", "sesame", site.owner_token()):
        assert secret not in shown
    assert "hidden" not in site.run("dbclient", "tail", "west", "--file", "west.export", "--from", "clone")
    files = [file for pattern in ("mirror", "mirror/*", "away/**/*", "*.export") for file in site.folder.glob(pattern)]
    assert [file for file in files if file.exists() and file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)] == []
