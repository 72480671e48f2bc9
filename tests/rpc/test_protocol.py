import grpc
import pytest

from tests.support import orders
from tests.support.databases import same_sqlite_tables
from tests.support.site import ids, local_source, wait_for


def refusal(call):
    with pytest.raises(grpc.RpcError) as caught:
        call()
    return caught.value.code(), caught.value.details()


def test_plain_rows_carry_typed_values(site, postgres):
    postgres.execute("CREATE TABLE t (id int PRIMARY KEY, price numeric(6,2), day date, raw bytea, gone text)")
    site.launch(postgres)
    postgres.execute("INSERT INTO t VALUES (1, 9.5, '2026-01-31', '\\x00ff', NULL); UPDATE t SET price = 10.5")
    with site.grpc() as client:
        created, modified = client.updates("shop")
    assert (created.type, created.dataset, dict(created.before)) == (2, "t", {})
    assert (modified.before["price"].decimal, modified.after["price"].decimal) == ("9.50", "10.50")
    assert (modified.after["day"].time, modified.after["raw"].binary) == ("2026-01-31", b"\x00\xff")
    assert modified.after["gone"].WhichOneof("kind") == "null"
    assert modified.location.index == created.location.index + 1


def test_large_values_and_transactions_fit_default_limits(site, sqlite):
    sqlite.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v)")
    site.launch(sqlite, more=local_source("part", "SELECT * FROM t WHERE id < 100"))
    site.sync("part")
    sqlite.execute(
        "BEGIN; INSERT INTO t VALUES (1, randomblob(9000000)), (2, hex(randomblob(3000000)) || 'é');"
        "WITH RECURSIVE n (i) AS (SELECT 100 UNION ALL SELECT i + 1 FROM n LIMIT 40000) INSERT INTO t SELECT i, randomblob(200) FROM n; COMMIT"
    )
    values, pieces = {}, {}
    with site.grpc() as client:
        for message in client.deliveries("shop"):
            for piece in message.pieces:
                pieces[piece.number] = pieces.get(piece.number, b"") + piece.data
            for update in message.updates:
                value = update.after["v"]
                whole = (
                    pieces[value.text_pieces].decode()
                    if value.text_pieces
                    else pieces.get(value.binary_pieces, value.binary)
                )
                values[update.after["id"].integer] = whole
                pieces = {}
    assert values == dict(sqlite.rows("SELECT * FROM t"))
    same_sqlite_tables(sqlite, site.sync("shop"))
    sqlite.execute("DELETE FROM t WHERE id >= 100")
    same_sqlite_tables(sqlite, site.sync("part"))


def test_heartbeat_carries_the_location(site, shop):
    site.launch(shop)
    orders.insert(shop, 1)
    with site.grpc() as client:
        end = client.call("Barrier", source="shop").location
        stream = client.call("Follow", source="shop")
        beat = next(message for message in stream if not message.HasField("start") and not message.checkpoints)
        stream.cancel()
    assert beat.location == end and not beat.updates


def test_health_and_reflection_need_no_key(site, shop):
    site.launch(shop)
    with site.grpc("") as client:
        assert client.channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"  # SERVING
        reflect = client.channel.stream_stream("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
        (services,) = reflect(iter([b"\x3a\x00"]))  # list_services
    assert b"dbenterprise.v1.Replication" in services and b"shop" not in services


def test_key_opens_its_own_source_alone(site, shop):
    site.launch(shop, more=local_source("west", orders.WEST, settings='key = "west-key"') + local_source("closed"))
    with site.grpc("west-key") as client:
        assert [(source.name, source.base) for source in client.call("ListSources").sources] == [("west", "")]
        for name in ("shop", "closed", "absent"):
            for call in ("Describe", "Barrier", "Layouts", "Extract", "Follow", "Acknowledge"):
                code, details = refusal(lambda call=call, name=name: list(client.call(call, source=name)))
                assert code == grpc.StatusCode.UNAUTHENTICATED
                assert (
                    details.replace(name, "X")
                    == "wrong key or password for source X, or there is no such source; check both"
                )
    with site.grpc("") as client:
        assert refusal(lambda: client.call("ListSources"))[0] == grpc.StatusCode.UNAUTHENTICATED
    wait_for(lambda: "refused 127.0.0.1" in site.logs())
    assert "west-key" not in site.logs()


def test_keys_come_from_files_and_the_environment(site, make_site, shop):
    (site.folder / "west.key").write_bytes(b"\xef\xbb\xbfsesame\r\n")
    site.launch(shop, source='key = "file:west.key"')
    elsewhere = make_site("elsewhere")
    elsewhere.env["KEY"] = "sesame"
    server = ("--server", f"127.0.0.1:{site.port}")
    assert elsewhere.run("dbclient", "sources", *server, "--key", "env:KEY") == "shop\n"
    assert "no key was given" in elsewhere.fail(1, "dbclient", *server, "describe", "shop")


def test_owner_token_goes_only_to_its_own_servers(site, make_site, shop):
    other = make_site("other")
    other.launch(shop)
    site.configure(shop)
    assert "no key was given" in site.fail(1, "dbclient", "sources", "--server", f"127.0.0.1:{other.port}")
    assert (other.folder / "data" / "owner.token").stat().st_mode & 0o077 == 0


def test_allow_lists_client_addresses(site, shop):
    site.launch(shop, source='allow = ["10.0.0.0/8"]', more=local_source("near", settings='allow = ["127.0.0.0/8"]'))
    assert "does not allow clients from 127.0.0.1" in site.fail(1, "dbclient", "tail", "shop", "--once")
    assert site.tail("near") == []


def test_tls_on_both_links(site, shop):
    site.configure(shop)
    site.use_tls()
    site.run("dbserver", "prepare", "shop")
    site.start_director()
    orders.insert(shop, 1)
    assert ids(site.tail("shop")) == [1]
    with site.grpc() as plain:
        assert refusal(lambda: plain.call("ListSources"))[0] == grpc.StatusCode.UNAVAILABLE


def test_position_that_cannot_hold_is_refused_by_name(site, shop):
    site.launch(shop, more=local_source("west", orders.WEST))
    with site.grpc() as client:
        position = client.call("Barrier", source="shop")
        follow = lambda source: refusal(lambda: next(client.call("Follow", source=source, position=position)))
        assert "filter has changed" in follow("west")[1]
        position.location.absn = 99
        assert "past the end" in follow("shop")[1]
        position.lineage = "other"
        assert follow("shop")[0] == grpc.StatusCode.OUT_OF_RANGE and "another lineage" in follow("shop")[1]


def test_stalled_client_slows_no_other_and_shows_in_status(site, sqlite):
    sqlite.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v)")
    site.launch(sqlite)
    with site.grpc() as client:
        stalled = client.call("Follow", source="shop", origin="ORIGIN_EARLIEST", format="FORMAT_FRAMES", reader="slow")
        sqlite.execute(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 400) INSERT INTO t SELECT i, randomblob(100000) FROM n"
        )
        for _ in range(2):  # One on each worker.
            assert site.run("dbclient", "tail", "shop", "--from", "earliest", "--once", "--format", "count") == "400\n"
        wait_for(
            lambda: [(c["name"], c["state"]) for c in site.source_status("shop")["clients"]] == [("slow", "stalled")]
        )
        stalled.cancel()
