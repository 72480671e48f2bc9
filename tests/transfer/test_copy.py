import contextlib
import os
import random
import socket
import threading

import grpc
import pytest

from tests.support.grpc_client import Client, messages
from tests.support.records import rdw
from tests.support.site import wait_for

SHARES = """key = "k"
[host.source.shop.share.box]\ndirectory = "box"\nwritable = true
[host.source.shop.share.shelf]\ndirectory = "shelf"
[host.source.other]\ndatabase = "sqlite:other.db"\nkey = "o"\n"""


@pytest.fixture
def box(site, shop):
    for name in ("box", "shelf", "outside"):
        (site.folder / name).mkdir()
    (site.folder / "outside/secret").write_text("secret")
    site.launch(shop, host=SHARES, cache=None)
    return site.folder / "box"


def tree(folder):
    return {
        str(path.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns, path.stat().st_mode)
        if path.is_file()
        else None
        for path in folder.rglob("*")
    }


def test_folders_go_both_ways_and_only_once(site, box):
    here, dice = site.folder / "here", random.Random(1)
    (here / "empty/deep").mkdir(parents=True)
    for name, size in {
        "none": 0,
        "é \n'": 1,
        "n" * 255: 5,
        "empty/exact": 256 << 10,
        "large": 5_000_000,
        **{f"s{n}": n for n in range(2100)},
    }.items():
        (here / name).write_bytes(dice.randbytes(size))
    assert "2105 files" in site.run("dbenterprise", "copy", "here", "shop:box")
    assert tree(box / "here") == tree(here)
    assert "sent 0 B, 2105 there already" in site.run("dbenterprise", "copy", "here", "shop:box/here")
    site.run("dbenterprise", "copy", "shop:box/here", "back")
    assert tree(site.folder / "back") == tree(here)
    site.run("dbenterprise", "copy", "shop:box/here/large", ".")
    assert (site.folder / "large").read_bytes() == (here / "large").read_bytes()


@contextlib.contextmanager
def link_that_stalls(port, after_bytes):
    """Yields a port that relays one connection until either direction has passed so much."""

    def relay(source, sink):
        passed = 0
        with contextlib.suppress(OSError):
            while passed < after_bytes and (data := source.recv(1 << 16)):
                sink.sendall(data)
                passed += len(data)

    def serve():
        ends = [
            stack.enter_context(end) for end in (listener.accept()[0], socket.create_connection(("127.0.0.1", port)))
        ]
        for pair in (ends, ends[::-1]):
            threading.Thread(target=relay, args=pair, daemon=True).start()

    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


@pytest.mark.parametrize("spoilt", [False, True])
@pytest.mark.parametrize("upload", [False, True])
def test_broken_copy_leaves_the_old_file_and_is_resumed_and_checked(site, make_site, box, upload, spoilt):
    far, data = make_site("far"), random.Random(1).randbytes(20 << 20)
    source, target = (far.folder / "f", box / "f")[:: 1 if upload else -1]
    source.write_bytes(data)
    target.write_bytes(b"old")
    words = ("dbenterprise", "copy", *("f", "shop:box/f")[:: 1 if upload else -1])
    aim = lambda port: far.write_config(f'[source.shop]\nupstream = "127.0.0.1:{port}"\nupstream_key = "k"')
    partial = target.with_name(".dbenterprise.f")
    with link_that_stalls(site.host_port, 8 << 20) as port:
        aim(port)
        running = far.start(*words)
        wait_for(lambda: partial.exists() and partial.stat().st_size > 6 << 20)
        running.kill()
    site.kill_role("host")
    assert target.read_bytes() == b"old"
    if spoilt:
        partial.write_bytes(b"x" + partial.read_bytes()[1:])
    aim(site.host_port)
    assert ("resumed after" in far.run(*words)) != spoilt
    assert target.read_bytes() == data and not partial.exists()


@pytest.mark.parametrize(
    "words, stored",
    [
        (["--text"], "añb\x85\x85 c\x85".encode("cp037")),
        (["--record-length", "4", "--encoding", "cp500"], "añb      c  ".encode("cp500")),
        (["--record-format", "rdw"], rdw(line.encode("cp037") for line in ("añb", "", " c"))),
        (["--record-format", "bdw"], rdw([rdw(line.encode("cp037") for line in ("añb", "", " c"))])),
    ],
    ids=["lines", "fixed", "rdw", "bdw"],
)
def test_text_is_converted_both_ways(site, box, words, stored):
    (site.folder / "note").write_bytes("\ufeffañb\r\n\r\n c".encode())
    site.run("dbenterprise", "copy", "note", "shop:box/NOTE", "--encoding", "latin1")
    site.run("dbenterprise", "copy", "note", "shop:box/NOTE", *words)
    assert (box / "NOTE").read_bytes() == stored
    site.run("dbenterprise", "copy", "shop:box/NOTE", "back", *words)
    assert (site.folder / "back").read_bytes() == "añb\n\n c\n".encode()


def test_text_that_does_not_fit_is_refused(site, box):
    for text, cause in [
        ("ok\ntoo long\n", "line 2 takes 8 bytes"),
        ("日\n", "line 1 is not UTF-8, or has a character"),
    ]:
        (site.folder / "note").write_text(text)
        assert cause in site.fail(1, "dbenterprise", "copy", "note", "shop:box", "--record-length", "4")
    assert tree(box) == {}


def test_nothing_leads_out_of_a_share_or_of_the_target(site, box):
    outside = site.folder / "outside"
    before = tree(outside)
    (box / "door").symlink_to(outside)
    (box / "peek").symlink_to(outside / "secret")
    (box / ".dbenterprise.trap").symlink_to(outside / "secret")
    os.link(outside / "secret", box / ".dbenterprise.hard")
    (box / "d").mkdir()
    (box / "d/secret").write_text("from the host")
    os.mkfifo(box / "pipe")
    for path in ("../outside/secret", "d/../../outside/secret", "door/secret", "peek", "pipe"):
        assert (
            site.attempt("dbenterprise", "copy", f"shop:box/{path}", "got").returncode != 0
            and not (site.folder / "got").exists()
        )
    for path in ("../outside/new", "door/new", "peek", "trap", "hard"):
        assert site.attempt("dbenterprise", "copy", "dbenterprise.toml", f"shop:box/{path}").returncode != 0
    site.run("dbenterprise", "copy", "shop:box", "all")
    assert list(tree(site.folder / "all")) == ["d", "d/secret"]
    (site.folder / "trapped").mkdir()
    (site.folder / "trapped/d").symlink_to(outside)
    for words in ([], ["--text"]):
        assert "links are not followed" in site.fail(1, "dbenterprise", "copy", "shop:box", "trapped", *words)
    assert tree(outside) == before


def test_shares_open_only_as_configured(site, box):
    assert "not writable" in site.fail(1, "dbenterprise", "copy", "dbenterprise.toml", "shop:shelf")
    assert "it has none" in site.fail(1, "dbenterprise", "copy", "other:box/f", ".")
    pb = messages("transfer")
    for key, path, code in [
        ("o", b"secret", "UNAUTHENTICATED"),
        ("k", b"../outside/secret", "INVALID_ARGUMENT"),
        ("k", b"/etc/hostname", "INVALID_ARGUMENT"),
    ]:
        with Client(site.host_port, key) as client, pytest.raises(grpc.RpcError, match=code):
            request = pb.GetRequest(place={"source": "shop", "share": "box"}, entries=[{"path": path, "size": 6}])
            list(
                client.channel.unary_stream("/dbenterprise.v1.Transfer/Get")(
                    request.SerializeToString(), metadata=client.metadata
                )
            )
    site.write_config(site.config_file.read_text().replace('directory = "shelf"', 'directory = "."'))
    assert "must not hold the configuration" in site.fail(2, "dbenterprise", "check")
