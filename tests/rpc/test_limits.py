"""Input past each stated limit, with the programs' memory capped."""

import contextlib
import os
import resource
import socket
import struct
import subprocess
from pathlib import Path

import grpc
import pytest
import xxhash

from tests.support import orders
from tests.support.grpc_client import Client, messages
from tests.support.site import local_source, wait_for

SANITIZED = "SANITIZED" in os.environ  # Sanitizers reserve terabytes.
CAP_BYTES = 400 << 20


def capped(site, *words):
    """Returns the exit status and the message."""
    cap = [] if SANITIZED else ["prlimit", f"--data={CAP_BYTES}"]
    result = subprocess.run(
        [*cap, *site.command(words)], cwd=site.folder, env=site.env, capture_output=True, text=True, timeout=20
    )
    return result.returncode, result.stderr


def launch(site, database, limits="", **settings):
    site.configure(database, **settings)
    site.write_config(
        site.config_file.read_text().replace("[director]\n", f"[director]\nworkers = 1\nlimits = {{ {limits} }}\n")
    )
    site.run("dbserver", "prepare", "shop")
    site.start_director()
    site.tail("shop")
    worker = site.process_id("worker-1")
    if not SANITIZED:
        resource.prlimit(worker, resource.RLIMIT_DATA, (2 * CAP_BYTES, 2 * CAP_BYTES))
    return worker


def follow(client, source="shop"):
    stream = client.call("Follow", source=source, origin="ORIGIN_EARLIEST", format="FORMAT_FRAMES")
    next(stream)
    return stream


def succeeds(call):
    with contextlib.suppress(grpc.RpcError):
        return call()


def test_streams_of_one_source_leave_room_for_the_others(site, shop):
    launch(site, shop, "streams = 3", more=local_source("west", orders.WEST))
    with site.grpc() as client:
        streams = [wait_for(lambda: succeeds(lambda: follow(client))) for _ in range(3)]
        with pytest.raises(grpc.RpcError, match="(?s)RESOURCE_EXHAUSTED.*limit of 3 streams"):
            follow(client)
        follow(client, "west")
        streams[0].cancel()
        wait_for(lambda: succeeds(lambda: follow(client)))


def test_connections_with_and_without_a_key(site, shop):
    launch(site, shop, 'connections = 2, unauthenticated = "1s"')
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(site.port, site.owner_token(), own_connection=True)) for _ in range(3)]
        strangers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", site.port), timeout=30)) for _ in range(200)
        ]
        streams = [follow(client) for client in clients[:2]]
        assert "limit of 2 connections" in site.fail(1, "dbclient", "describe", "shop")
        for stranger in strangers:
            with contextlib.suppress(ConnectionResetError):
                while stranger.recv(4096):
                    pass
        assert "showed no key in 1s" in site.logs()
        orders.insert(shop, 1)
        assert all(any(message.update_count for message in stream) for stream in streams)
        streams[0].cancel()
        clients[0].channel.close()
        wait_for(lambda: succeeds(lambda: follow(clients[2])))


def test_large_or_compressed_request(site, shop):
    worker = launch(site, shop)
    with site.grpc(key="") as client:
        with pytest.raises(grpc.RpcError, match="larger than max"):
            client.call("Describe", source="x" * (2 << 20))
        with pytest.raises(grpc.RpcError, match="UNIMPLEMENTED"):
            client.channel.unary_unary("/dbenterprise.v1.Replication/Describe")(
                bytes(100 << 20), compression=grpc.Compression.Gzip
            )
    assert site.process_id("worker-1") == worker


@pytest.mark.skipif(SANITIZED, reason="a sanitizer keeps freed memory")
def test_stalled_clients_cost_little_memory(site, sqlite):
    sqlite.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, v)")
    worker = launch(site, sqlite)
    sqlite.execute(
        "INSERT INTO t WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 10000) SELECT i, randomblob(10000) FROM n"
    )
    site.run("dbclient", "tail", "shop", "--once")
    with site.grpc() as client:
        streams = [follow(client) for _ in range(10)]
        wait_for(
            lambda: [each["state"] for each in site.source_status("shop")["clients"]] == ["stalled"] * len(streams)
        )
        peak_kib = int(Path(f"/proc/{worker}/status").read_text().split("VmHWM:")[1].split()[0])
    assert peak_kib < 100 << 10  # Each has 100 MB waiting.


@pytest.mark.parametrize(
    "text, limit",
    [
        ("a = " + "[" * 100_000, "32 levels"),
        ("a" + ".a" * 100_000 + " = 1", "32 levels"),
        ("#" * (5 << 20), "4.0 MiB"),
        (
            '[source.a]\nupstream = "h:1"\n'
            + local_source("b", "SELECT * FROM t WHERE " + "NOT " * 100_000 + "a", cache=None).replace("shop", "a"),
            "2000",
        ),
        (
            '[source.a]\nupstream = "h:1"\n'
            + local_source("b", "SELECT * FROM t WHERE " + "(" * 100_000, cache=None).replace("shop", "a"),
            "2000",
        ),
    ],
    ids=range(5),
)
def test_configuration_and_filter(site, text, limit):
    site.write_config(text)
    status, message = capped(site, "dbenterprise", "check")
    assert status == 2 and limit in message[:1000], message[:1000]


def record(header, body=b"", claimed_size=None):
    checksum = lambda data: xxhash.xxh3_64_intdigest(data) & 0xFFFFFFFF
    prefix = struct.pack("<4I", len(header), claimed_size or len(body), checksum(header), checksum(body))
    return prefix + struct.pack("<I", checksum(prefix)) + header + body


def test_frame_that_would_outgrow_memory(site):
    audit_pb2, storage_pb2 = messages("audit"), messages("storage")
    layout = audit_pb2.Layout(id=1, columns=[{"name": str(n)} for n in range(2000)])
    preamble = b"DBEAUDT\x01" + record(storage_pb2.FileHeader(version=1, layouts=[layout]).SerializeToString())
    header = lambda **fields: audit_pb2.FrameHeader(update_count=65536, layout_ids=[1], **fields).SerializeToString()
    nulls = audit_pb2.FrameBody(update_types=b"\3" * 65536, images=[{"columns": [{"tags": b"\0"}] * 2000}])
    for frame, limit in [
        (record(header(), nulls.SerializeToString()), "limit of 33554432 cells"),
        (record(header(plain_body_size=2001 << 20)), "expands past the limit"),
        (record(header(), claimed_size=4_000_000_000), "record is past the limit"),
    ]:
        (site.folder / "a.extract").write_bytes(preamble + frame)
        status, message = capped(site, "dbenterprise", "dump", "a.extract")
        assert status == 1 and limit in message, message
    layout.columns.extend(layout.columns[:100])
    (site.folder / "a.extract").write_bytes(
        b"DBEAUDT\x01" + record(storage_pb2.FileHeader(version=1, layouts=[layout]).SerializeToString())
    )
    assert "2100 columns, past the limit of 2048" in capped(site, "dbenterprise", "dump", "a.extract")[1]
