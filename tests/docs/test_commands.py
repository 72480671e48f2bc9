"""Runs the manual's shell blocks as they stand, with only its addresses and folders exchanged."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import types

import pytest

from tests.support import orders, records
from tests.support.databases import Sqlite, same_rows, same_sqlite_tables, writing
from tests.support.replicas import same_table
from tests.support.site import BIN, ROOT, accepts, wait_for

PAGES = {page.stem: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
PROGRAMS = "dbserver|dbenterprise|dbdirector|dbclient|enumdisk"
# How many shell blocks of each page the tests here run. The others are `./dev` itself, what `./dev package deb` and
# `./dev test` do to install, and the call in examples/grpcurl.sh.
RUN_HERE = {"README": 1, "configuration": 1, "moving": 3, "record-files": 1, "two-way": 4, "walkthroughs": 8}
RUN_ELSEWHERE = {"README": 1, "operating": 1, "libraries": 1, "protocol": 1}


def blocks(page, language="sh"):
    found = re.findall(rf"^( *)```{language}\n(.*?)^ *```", PAGES[page], re.M | re.S)
    return [re.sub(f"(?m)^{indent}", "", text) for indent, text in found]


class Reader:
    def __init__(self, site):
        self.site, self.shells = site, []
        self.exchanges = {":5000": f":{site.host_port}", ":8099": f":{site.port}"}

    def adapt(self, text):
        for old, new in self.exchanges.items():
            text = text.replace(old, new)
        return text

    def type(self, text):
        """Before each program, the configuration gets this test's ports."""
        host, director = (f'listen = "127.0.0.1:{port}"' for port in (self.site.host_port, self.site.port))
        own_ports = f"""own_ports() {{
            [[ -e dbenterprise.toml ]] && ! grep -q :{self.site.port} dbenterprise.toml || return 0
            sed -i '/^\\[\\(host\\|director\\)\\]/d; /^listen = /d; s/:5000/:{self.site.host_port}/' dbenterprise.toml
            printf '[director]\\n{director}\\n[host]\\n{host}\\n' >>dbenterprise.toml
        }}\n"""
        script = re.sub(r"(?m)^(dbserver prepare)", r"own_ports; \1", self.adapt(text))
        log = self.site.folder / f"shell-{len(self.shells)}.log"
        with log.open("w") as output:
            env = self.site.env | {"PATH": f"{BIN}:{self.site.env['PATH']}"}
            self.shells.append(
                subprocess.Popen(
                    ["bash", "-ec", own_ports + script],
                    cwd=self.site.folder,
                    env=env,
                    stdout=output,
                    stderr=output,
                    start_new_session=True,
                )
            )
        assert self.shells[-1].wait(timeout=120) == 0, script + log.read_text()
        return log.read_text()

    @staticmethod
    def end_jobs_of(shell):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)


@pytest.fixture
def reader(site):
    reader = Reader(site)
    yield reader
    for shell in reader.shells:
        reader.end_jobs_of(shell)


@pytest.fixture
def local_shop(site):
    shop = Sqlite(site.folder / "shop.db")
    shop.execute(orders.SCHEMA)
    orders.insert(shop, -1)
    return shop


def test_no_block_is_left_out():
    assert {page: len(blocks(page)) for page in PAGES} == {
        page: RUN_HERE.get(page, 0) + RUN_ELSEWHERE.get(page, 0) for page in PAGES
    }


def test_each_command_and_option_that_the_text_names_exists(site):
    named = {
        text for page in PAGES.values() for text in re.findall(rf"(?m)(?:`|^)((?:{PROGRAMS}) [a-z\[-][^`\n#]*)", page)
    }
    assert len(named) > 60
    helps = {program: site.run(program, "--help-all") for program in PROGRAMS.split("|")}
    for text in named:
        program, command = text.split()[:2]
        assert command[0] in "-[" or re.search(rf"(?m)^{command}$", helps[program]), text
        for option in re.findall(r"--[a-z-]+", text):
            assert re.search(rf"{option}\b", helps[program]), text


def test_each_link_leads_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", text):
            file = (ROOT if page == "README" else ROOT / "docs") / (target or f"{page}.md")
            assert file.exists(), (page, target)
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings], (
                page,
                anchor,
            )


def test_readme(reader, site, local_shop):
    reader.type(blocks("README")[1])
    same_sqlite_tables(local_shop, site.folder / "replica.db")
    (site.folder / "west.key").write_text("west")
    site.write_config(site.config_file.read_text() + blocks("README", "toml")[0])
    same_rows(local_shop.rows(orders.WEST), Sqlite(site.sync("west", "--key", "west")).rows("SELECT * FROM orders"))


def test_three_teams_and_recovery(reader, site, postgres_shop, postgres_replica):
    set_up, sync, *_, lose_cache, lose_slot = blocks("walkthroughs")
    reader.exchanges |= {
        "postgresql://app@localhost/shop": postgres_shop.url,
        "postgresql://app@localhost/reports": postgres_replica.url,
    }
    with writing(postgres_shop, orders.churn) as more:
        more(200)
        reader.type(set_up)
        reader.type(sync)
        more(100)
    reader.type(sync)
    same_rows(postgres_shop.rows(orders.WEST), Sqlite(site.folder / "west.db").rows("SELECT * FROM orders"))
    same_rows(
        postgres_shop.rows("SELECT id, amount FROM orders WHERE amount >= 100"),
        postgres_replica.rows("SELECT * FROM orders"),
    )
    lines = (site.folder / "audit" / "orders.jsonl").read_text().splitlines()
    assert {name for line in lines for name in json.loads(line).get("after", {})} == {"id", "region"}

    replica = Sqlite(site.folder / "replica.db")
    site.sync_to(replica)
    orders.insert(postgres_shop, -1)
    site.wait_until_cached()
    reader.type(lose_cache)
    same_table(postgres_shop, replica)

    def drop_slot():
        with contextlib.suppress(Exception):
            return postgres_shop.as_superuser().rows(
                "SELECT pg_terminate_backend(active_pid, 5000), pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = current_database() AND NOT temporary"
            )

    wait_for(drop_slot)
    orders.insert(postgres_shop, -2)
    wait_for(lambda: "dbserver reset shop" in site.attempt("dbenterprise", "status").stdout)
    reader.type(lose_slot)
    same_table(postgres_shop, replica)


def test_nightly_cache(reader, site, local_shop):
    set_up, night = blocks("walkthroughs")[2:4]
    reader.type(set_up)
    for key in (1, 2):
        orders.insert(local_shop, key)
        site.sync_to(Sqlite(site.folder / "replica.db"))
        assert (key,) not in Sqlite(site.folder / "replica.db").rows("SELECT id FROM orders")
        reader.type(night)
        same_sqlite_tables(local_shop, site.folder / "replica.db")


def test_unload(reader, site):
    def unload(*rows):
        (site.folder / "next").write_bytes(
            b"".join(records.packed(key, 5) + records.text(name, 8) for key, name in rows)
        )
        (site.folder / "next").replace(site.folder / "incoming" / "CUSTOMER.dat")

    (site.folder / "incoming").mkdir()
    (site.folder / "customer.cpy").write_text("01 CUSTOMER. 05 CUST-ID PIC S9(5) COMP-3. 05 NAME PIC X(8).")
    for block, rows in zip(
        blocks("walkthroughs")[4:6], ([(1, "Zoë"), (2, "Al")], [(2, "Alan"), (3, "Bo")]), strict=True
    ):
        unload(*rows)
        reader.type(block)
        assert Sqlite(site.folder / "bank.db").rows("SELECT * FROM customer") == rows
    shutil.copy(site.folder / "incoming" / "CUSTOMER.dat", site.folder)
    assert '"name":"Alan"' in reader.type(blocks("record-files")[0])


def test_two_machines(reader, site, make_site, postgres_shop):
    far = Reader(make_site("far"))
    far.exchanges = {"db1:5000": f"localhost:{site.host_port}"}
    reader.exchanges["postgresql://app@localhost/shop"] = postgres_shop.url + " --name shop"
    for machine, line in zip((reader, far), blocks("configuration")[0].splitlines(), strict=True):
        machine.type(line)
        text = machine.site.config_file.read_text()
        machine.site.write_config(text.replace(":5000", f":{site.host_port}").replace(":8099", f":{far.site.port}"))
    site.run("dbserver", "prepare", "shop")
    site.start_host()
    shutil.copy(site.folder / "host.key", far.site.folder)
    shutil.copy(site.folder / "tls" / "ca.pem", far.site.folder / "host-ca.pem")
    far.site.start_director()
    orders.insert(postgres_shop, 1)
    same_table(postgres_shop, Sqlite(far.site.sync("shop")))


def test_moving(reader, site, local_shop):
    mirror, export, copy = blocks("moving")
    for name in ("unloads/2026", "inbox"):
        (site.folder / name).mkdir(parents=True)
    (site.folder / "unloads/2026/a").write_text("a")
    (site.folder / "job.txt").write_text("job\n")
    reader.exchanges |= {
        "/backup/shop": "backup",
        "/srv/unloads": "unloads",
        "2026-01-31": "2999-01-31",
        "--extract     #": "--extract & #",
    }
    shares = (
        reader.adapt(blocks("moving", "toml")[2])
        + '[host.source.shop.share.inbox]\ndirectory = "inbox"\nwritable = true\n'
    )
    site.launch(
        types.SimpleNamespace(url="sqlite:shop.db"),
        more=shares + f'[source.west]\nbase = "shop"\nselect = ["{orders.WEST}"]\n',
    )
    orders.fill_files(site, local_shop, 2)
    first, *others = export.splitlines()
    reader.type(mirror + first)
    orders.fill_files(site, local_shop, 3, first=3)
    reader.type("\n".join(others) + "\n" + copy)
    same_rows(local_shop.rows(orders.WEST), Sqlite(site.folder / "west.db").rows("SELECT * FROM orders"))
    wait_for((site.folder / "backup" / "00000005.audit").exists)
    assert (site.folder / "2026/a").read_text() == "a"
    assert (site.folder / "inbox/JOB").read_bytes() == records.text("job", 80)


def test_migration(reader, site, postgres_shop, postgres_replica):
    old, new = postgres_shop, postgres_replica
    site.env |= {"OLD": old.url, "NEW": new.url}
    site.write_config(blocks("two-way", "toml")[0])
    copy, both_ways, watch, cut_over = blocks("two-way")
    orders.insert(old, 1)
    reader.type(copy)
    reader.type(both_ways)
    syncs = reader.shells[-1]
    for database in (old, new):
        wait_for(
            lambda database=database: (
                database.rows("SELECT FROM pg_class WHERE relname = '_dbenterprise_two_way'")
                and database.rows("SELECT FROM _dbenterprise_two_way")
            )
        )
    orders.insert(old, 2)
    orders.insert(new, 3)
    assert reader.type(watch) == ""
    reader.end_jobs_of(syncs)
    reader.type(cut_over)
    same_table(old, new)
    assert len(new.rows("SELECT FROM orders")) == 3 and not accepts(site.port)
