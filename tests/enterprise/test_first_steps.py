"""What a new user types, and what a mistake gets."""

import json
import re
import socket
import subprocess

import pytest

from tests.support import orders
from tests.support.databases import same_sqlite_tables
from tests.support.site import BIN, ROOT, ids

PROGRAMS = ["dbserver", "dbenterprise", "dbdirector", "dbclient"]


def use_free_ports(site, host_port=None):
    text = (
        site.config_file.read_text()
        .replace(":5000", f":{host_port or site.host_port}")
        .replace(":8099", f":{site.port}")
    )
    site.write_config(text)


def test_init_writes_a_configuration_that_works(site, shop):
    site.run("dbenterprise", "init", shop.url)
    use_free_ports(site)
    assert "dbserver prepare shop" in site.fail(1, "dbenterprise", "check")
    site.run("dbserver", "prepare", "shop")
    site.run("dbenterprise", "check")
    site.start("dbdirector", "run")
    orders.insert(shop, 1)
    same_sqlite_tables(shop, site.sync("shop"))
    assert "answers" in site.run("dbenterprise", "check")
    assert site.run("dbclient", "sources") == "shop\n"
    assert re.search(r"id +integer +key", site.run("dbclient", "describe", "SHOP"), re.I)
    assert "exists already" in site.fail(1, "dbenterprise", "init", shop.url)


def test_init_for_two_machines(site, make_site, shop):
    far = make_site("far")
    site.run("dbenterprise", "init", shop.url, "--host-only", "--name", "Sales")
    far.run("dbenterprise", "init", "--upstream", f"127.0.0.1:{site.host_port}", "--name", "sales")
    use_free_ports(site)
    use_free_ports(far)
    assert "host.key" in far.fail(2, "dbdirector", "run")
    (far.folder / "host.key").write_bytes((site.folder / "host.key").read_bytes())
    site.run("dbserver", "prepare", "sales")
    site.start_host()
    far.start_director()
    orders.insert(shop, 1)
    assert ids(far.tail("sales")) == [1]


def test_mistakes_get_one_clear_message(site, shop):
    def message(status, *words):
        text = site.fail(status, *words)
        assert text.count("\n") == 1, text
        return text

    assert "dbenterprise init" in message(2, "dbdirector", "run")
    site.configure(shop)
    assert "run `dbserver prepare shop`" in message(1, "dbserver", "run")
    assert "run `dbserver prepare shop`" in site.fail(1, "dbdirector", "run")
    assert "unknown source shpo" in message(2, "dbserver", "prepare", "shpo")
    site.run("dbserver", "prepare", "shop")
    for port, program in ((site.port, "dbdirector"), (site.host_port, "dbserver")):
        with socket.create_server(("127.0.0.1", port)):
            assert f"127.0.0.1:{port}: the port is in use" in message(1, program, "run")
    site.start_director()
    for program in ("dbdirector", "dbserver"):
        assert "already running" in message(1, program, "run")
    assert "unknown source shpo; this server has shop" in message(1, "dbclient", "tail", "shpo")
    assert "wrong key" in message(1, "dbclient", "tail", "shop", "--key", "guess")
    assert "--from takes" in message(2, "dbclient", "tail", "shop", "--from", "yesterday")
    assert "--help" in message(2, "dbclient", "tail", "shop", "--checkpoint-updates", "-1")


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_command_has_help_with_examples(site, program):
    overview = site.run(program, "--help")
    commands = re.findall(r"^  ([a-z]+) ", overview.split("Commands:")[1].split("Examples:")[0], re.M)
    assert commands
    for command in commands:
        assert command in site.run(program, command, "--help").split("Examples:")[1]


def test_dump_prints_what_a_client_gets(site, shop):
    site.launch(shop)
    orders.insert(shop, 1, 2)
    site.wait_until_cached()
    dumped = map(json.loads, site.run("dbenterprise", "dump", site.trail() / "00000001.audit").splitlines())
    assert [line for line in dumped if "dataset" in line] == site.tail("shop")
    assert "not an audit file" in site.fail(1, "dbenterprise", "dump", site.config_file)


def test_demo(site):
    environment = site.env | {
        "PATH": f"{BIN}:{site.env['PATH']}",
        "HOST_PORT": str(site.host_port),
        "PORT": str(site.port),
    }
    result = subprocess.run([ROOT / "examples" / "demo.sh"], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("equals the source") == 2
