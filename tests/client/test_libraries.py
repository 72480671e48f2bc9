"""The Python and C++ clients, and the examples in other languages, against a real director."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import orders
from tests.support.console import output_of, tool
from tests.support.databases import writing
from tests.support.site import BIN, ROOT, updates, wait_for

PROBE = [sys.executable, ROOT / "tests/client/python_probe.py"]


def as_client(site):
    environment = {"DBENTERPRISE_KEY": site.owner_token()}
    return {"cwd": site.folder, "env": site.env | environment}


def address(site):
    return f"127.0.0.1:{site.port}"


def probe(site, method, start="earliest"):
    return [
        json.loads(line)
        for line in output_of(*PROBE, method, address(site), "shop", start, "once", **as_client(site)).splitlines()
    ]


def images(lines):
    return [(line["type"], line["dataset"], line.get("before"), line.get("after")) for line in updates(lines)]


@pytest.mark.parametrize("method", ["updates", "tables"])
def test_python_gets_each_update_once_across_kills(site, postgres_shop, method):
    postgres_shop.execute("CREATE TABLE notes (id int, body text)")
    site.launch(postgres_shop)
    with (site.folder / "probe.out").open("w") as out:
        client = subprocess.Popen(
            [*PROBE, method, address(site), "shop", "earliest", "follow"], stdout=out, **as_client(site)
        )
    lines = lambda: [json.loads(line) for line in (site.folder / "probe.out").read_text().split("\n")[:-1]]
    try:
        with writing(
            postgres_shop,
            lambda n: (
                f"{orders.churn(n)}; INSERT INTO notes SELECT g, repeat('é', g) FROM generate_series(1, {n % 9}) g"
            ),
        ):
            for _ in range(3):
                seen = len(lines())
                wait_for(lambda seen=seen: len(lines()) > seen + 300)
                for role in [role for role in site.status()["processes"] if role.startswith("worker")]:
                    site.kill_role(role)
        postgres_shop.execute(
            "INSERT INTO notes SELECT 0, string_agg(md5(g::text), '') FROM generate_series(1, 200000) g; TRUNCATE orders"
        )
        expected = images(site.tail("shop"))
        wait_for(lambda: len(images(lines())) >= len(expected))
    finally:
        client.kill()
        client.wait()
    assert images(lines()) == expected
    middle = next(index for index, line in enumerate(lines()) if line["type"] == "checkpoint" and index > 200)
    assert images(probe(site, method, lines()[middle]["position"])) == images(lines()[middle:])
    assert [reader["name"] for reader in site.source_status("shop")["readers"]] == ["probe"]


def test_python_values_are_typed_and_exact(site, postgres):
    postgres.execute(
        "CREATE TABLE t (id bigint PRIMARY KEY, b bool, n numeric, f float8, d date, c time, z timestamptz, y bytea)"
    )
    site.launch(postgres)
    site.tail("shop")
    postgres.execute(
        "INSERT INTO t VALUES (-9007199254740993, true, -1.50, 0.1, '1999-12-31', '01:02:03', '2026-01-01 02:00+01', '\\x00ff'), (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL)"
    )
    usual = [-9007199254740993, True, "-1.50", 0.1, "1999-12-31", "01:02:03", "2026-01-01 01:00:00+00:00", "00ff"]
    for method in ("updates", "tables"):
        assert [[line["after"][name] for name in ("id", *"bnfdczy")] for line in updates(probe(site, method))] == [
            usual,
            [2] + [None] * 7,
        ]
    postgres.execute(
        "UPDATE t SET n = 'NaN', d = 'infinity' WHERE id = 2", f"INSERT INTO t (id, n) VALUES (3, {'9' * 50}.5)"
    )
    for method in ("updates", "tables"):
        rows = {line["after"]["id"]: line["after"] for line in updates(probe(site, method)) if line["after"]}
        assert (rows[2]["n"], rows[2]["d"], rows[3]["n"]) == ("NaN", "infinity", "9" * 50 + ".5")


@pytest.mark.parametrize(
    "kind, value", [("time", "24:00"), ("date", "0044-03-15 BC"), ("timestamptz", "294276-12-31 23:59Z")]
)
def test_a_time_that_python_cannot_hold_is_text(site, postgres, kind, value):
    postgres.execute(f"CREATE TABLE t (at {kind})")
    site.launch(postgres)
    postgres.execute(f"INSERT INTO t VALUES ('{value}')")
    assert images(probe(site, "tables")) == images(probe(site, "updates")) == images(site.tail("shop"))


def test_sqlite_money_is_a_column_of_floats(site, sqlite):
    sqlite.execute("CREATE TABLE t (price decimal(10,2)); INSERT INTO t VALUES (9.5), (3), (NULL)")
    site.launch(sqlite)
    assert [line["after"]["price"] for line in updates(probe(site, "tables", "clone"))] == [9.5, 3.0, None]


def test_the_python_example_goes_on_from_its_position(site, shop):
    orders.insert(shop, 1, 2)
    site.launch(shop)
    example = [sys.executable, ROOT / "examples/follow.py", address(site), "shop"]
    assert output_of(*example, **as_client(site)) == "2\n"
    orders.insert(shop, 3)
    assert output_of(*example, **as_client(site)) == "3\n"
    refused = subprocess.run(
        example,
        capture_output=True,
        text=True,
        cwd=site.folder,
        env=as_client(site)["env"] | {"DBENTERPRISE_KEY": "wrong"},
    )
    assert "UNAUTHENTICATED" in refused.stderr


@pytest.mark.skipif("SANITIZED" in os.environ, reason="the example is built without sanitizers")
def test_the_installed_cpp_library_clones_and_resumes(site, shop, tmp_path):
    output_of("cmake", "--install", BIN.parent, "--prefix", tmp_path / "prefix")
    output_of(
        "cmake",
        "-S",
        ROOT / "examples/cpp",
        "-B",
        tmp_path / "build",
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={tmp_path}/prefix",
    )
    output_of("cmake", "--build", tmp_path / "build")
    orders.insert(shop, 1)
    site.launch(shop)
    example = [tmp_path / "build/follow", address(site), "shop"]
    first, *_, last = output_of(*example, **as_client(site)).splitlines()
    assert first == "orders + 1"
    shop.execute("DELETE FROM orders")
    assert output_of(*example, last.removeprefix("at "), **as_client(site)).splitlines()[0] == "orders - 1"


def test_go_and_grpcurl_need_only_the_protocol(site, shop):
    site.launch(shop)
    orders.insert(shop, 7)
    options = as_client(site)
    options["env"]["PATH"] += f":{tool('grpcurl').parent}"
    update = json.loads(output_of(ROOT / "examples/grpcurl.sh", address(site), "shop", **options))
    assert (update["type"], update["after"]["id"]) == ("UPDATE_TYPE_CREATE", {"integer": "7"})
    tool("protoc-gen-go")
    assert output_of(ROOT / "examples/go/run.sh", address(site), "shop", **options) == "UPDATE_TYPE_CREATE orders 7\n"
