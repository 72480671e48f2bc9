import json
import os
import shutil
import subprocess

from tests.support import orders
from tests.support.site import BIN, ids, local_source, wait_for


def reads_by(site):
    return wait_for(lambda: site.source_status("shop").get("reads_by"))


def second_machine(make_site, site, name, settings=""):
    far = make_site(name)
    far.write_config(
        f'[director]\nlisten = "127.0.0.1:{far.port}"\n[source.shop]\nupstream = "127.0.0.1:{site.host_port}"\nupstream_key = "k"\n{settings}\n[source.shop.cache]\nread = "only"'
    )
    far.start_director()
    return far


def test_direct_disk_and_grpc_cache_the_same(site, make_site, any_shop):
    site.launch(any_shop, host='key = "k"')
    orders.fill_files(site, any_shop, 2)
    shutil.copytree(site.trail(kind="audit"), site.folder / "stale")
    any_shop.execute("ALTER TABLE orders ADD COLUMN note text")
    ways = {
        "": "direct disk",
        "direct_disk = false": "gRPC",
        f'upstream_audit = "{site.trail()}"': "gRPC",
        f'upstream_audit = "{site.folder}/stale"': "gRPC",
    }
    fars = [second_machine(make_site, site, f"far{n}", settings) for n, settings in enumerate(ways)]
    any_shop.execute("INSERT INTO orders (id) VALUES (3)")
    expected = site.tail("shop")
    for far, way in zip(fars, ways.values(), strict=True):
        wait_for(
            lambda far=far, way=way: (
                far.attempt("dbclient", "describe", "shop").returncode == 0
                and far.tail("shop") == expected
                and reads_by(far) == way
            ),
            way,
        )
    assert "reads its upstream by direct disk" in site.run("dbenterprise", "status")


def test_files_are_read_only_as_far_as_the_host_offers(site, shop):
    site.launch(shop, host="read_active_audit = false", cache='read = "only"')
    orders.fill_files(site, shop, 1)
    orders.insert(shop, 2)
    site.run("dbclient", "tail", "shop", "--once", "--server", f"127.0.0.1:{site.host_port}")
    wait_for(lambda: site.afns() == [1] and ids(site.tail("shop")) == [1])
    assert reads_by(site) == "direct disk" and ids(site.tail("shop")) == [1]


def test_filtered_host_source_shows_no_folder_and_no_former_layout(site, shop):
    site.launch(shop, host=f'select = ["{orders.WEST}"]')
    assert reads_by(site) == "gRPC"
    site.port = site.host_port
    with site.grpc() as client:
        assert client.call("Describe", source="shop").audit_folder == ""
        assert "unfiltered" in client.call("Layouts", source="shop", former_layouts=True).details()
        assert "unfiltered" in client.call("Follow", source="shop", ends_only=True).details()
    assert "has a `select`" in site.fail(1, "dbenterprise", "mirror", "shop", "--to", "mirror")


def test_enumdisk_lists_volumes_and_trails_and_writes_nothing(site, shop):
    site.launch(shop, more=local_source("west", orders.WEST))
    orders.fill_files(site, shop, 2)
    site.run("dbenterprise", "mirror", "shop", "--to", "copy", "2")
    site.run("dbenterprise", "quit")
    state = lambda: {file: file.stat().st_mtime_ns for file in site.folder.rglob("*")}
    before = state()
    found = json.loads(site.run("enumdisk", "--json", ".", "nowhere"))
    assert state() == before
    trails = {os.path.relpath(site.folder / each["folder"], site.folder): each for each in found["trails"]}
    assert trails.pop("nowhere")["problem"]
    assert {
        name: (each["kind"], each["source"], each["first_afn"], each["read_directly_by"])
        for name, each in trails.items()
    } == {
        "copy": ("mirror", "shop", 2, []),
        "data/audit/shop": ("audit", "shop", 1, ["shop"]),
        "data/cache/shop": ("cache", "shop", 1, []),
        "data/cache/west": ("cache", "west", 1, []),
    }
    assert {(each["host"], each["lineage"]) for each in trails.values()} == {
        (os.uname().nodename, site.source_status("shop")["lineage"])
    }
    (root,) = (volume for volume in found["volumes"] if volume["mount"] == "/")
    assert root["bytes"] == shutil.disk_usage("/").total
    assert "data/audit/shop" in site.run("enumdisk")


def test_enumdisk_needs_no_root_and_no_configuration(site):
    program = os.open(BIN / "enumdisk", os.O_RDONLY)  # Another user may be unable to reach its folder.
    site.folder.chmod(0o700)
    result = subprocess.run(
        [f"/proc/self/fd/{program}", site.folder],
        pass_fds=[program],
        cwd="/",
        user="nobody" if os.geteuid() == 0 else None,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "MOUNT" in result.stdout, result.stderr
