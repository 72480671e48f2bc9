import contextlib
import os
import sqlite3
import types

import pytest

from tests.faults import bank
from tests.faults.nemesis import Database, DirectorsChild, Kept, KeptTail, Nemesis
from tests.support.databases import PostgresServer, Sqlite
from tests.support.proxy import Proxy
from tests.support.site import local_source, wait_for

BRANCH = [f"SELECT * FROM {table} WHERE branch = 1" for table in ("accounts", "transfers", "marks")]


def launch_behind_proxies(site, source, stack):
    proxies = {
        name: stack.enter_context(contextlib.closing(Proxy(port)))
        for name, port in {
            "host to database": source.server.port,
            "cacher to host": site.host_port,
            "clients to director": site.port,
        }.items()
    }
    relayed = types.SimpleNamespace(
        url=source.url.replace(str(source.server.port), str(proxies["host to database"].port))
    )
    site.configure(
        relayed,
        host='audit_file_size = "256KiB"\nkey = "k"',
        source='upstream_key = "k"',
        more=local_source("branch", *BRANCH) + local_source("uncached", *BRANCH, cache=None),
    )
    site.write_config(
        site.config_file.read_text().replace(
            f'upstream = "127.0.0.1:{site.host_port}', f'upstream = "127.0.0.1:{proxies["cacher to host"].port}'
        )
    )
    site.run("dbserver", "prepare", "shop")
    return proxies


def test_every_update_arrives_once_and_in_order_through_faults(site):
    seed, faults = int(os.environ.get("SEED", 1)), int(os.environ.get("FAULTS", 30))
    print(f"SEED={seed}")
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(PostgresServer()))
        source = server.create_database()
        source.execute(bank.SCHEMA)
        proxies = launch_behind_proxies(site, source, stack)
        director = Kept(site, "dbdirector", "run")
        file_replica = Sqlite(site.folder / "replica.db")
        replicas = [
            ("shop", None, server.create_database()),
            ("branch", 1, server.create_database()),
            ("uncached", 1, file_replica),
        ]
        for name, _, replica in replicas:
            site.sync_to(replica, source=name)
            if replica is not file_replica:
                bank.audit_commits(replica)
        reach = ("--server", f"127.0.0.1:{proxies['clients to director'].port}", "--key", "file:data/owner.token")
        syncs = [Kept(site, "dbclient", "sync", name, "--to", replica.url, *reach) for name, _, replica in replicas]
        tails = {
            None: KeptTail(site, "shop", *reach),
            1: KeptTail(site, "branch", "--checkpoint-every-quiet-point", *reach),
        }
        victims = {"director": [director], "client": [*syncs, *tails.values()], "PostgreSQL": [Database(server)]}
        victims |= {
            role: [DirectorsChild(director, word)]
            for role, word in {"host": "run", "cacher": "cacher", "worker": "worker"}.items()
        }
        nemesis = Nemesis(seed, victims, proxies)
        with contextlib.closing(bank.Tellers(source, seed)) as tellers:
            for fault in range(faults):
                nemesis.strike()
                with contextlib.suppress(sqlite3.OperationalError):
                    assert file_replica.rows("SELECT sum(balance) FROM accounts") == [(bank.total(1),)]
                # Now and then all must get through, so that the faults keep meeting work in flight.
                if fault % 15 == 14:
                    goal = max(tellers.acknowledged, default=0)
                    wait_for(
                        lambda goal=goal: file_replica.rows(f"SELECT 1 FROM transfers WHERE number > {goal}"),
                        "the chain to recover",
                    )

        assert set(tellers.acknowledged) <= {number for (number,) in source.rows("SELECT number FROM transfers")}
        checkpoints = sum(
            bank.check_stream(tail.finish(), bank.expected_events(source, branch)) for branch, tail in tails.items()
        )
        for sync, (name, branch, replica) in zip(syncs, replicas, strict=True):
            sync.check()
            sync.runs[-1].kill()
            site.sync_to(replica, source=name)
            bank.check_replica(source, replica, branch)
            if replica is not file_replica:
                ((low, high, count),) = replica.rows("SELECT min(total), max(total), count(*) FROM totals")
                assert low == high == bank.total(branch)
                checkpoints += count
        assert "damaged" not in site.run("dbenterprise", "scrub", "shop") + site.logs()
        print(
            f"{dict(nemesis.counts)}\n{faults} faults, {len(tellers.acknowledged)} transfers, {checkpoints} checkpoints, {len(site.afns())} audit files"
        )
        site.close()


def test_checker_catches_what_it_is_for(site, postgres, tmp_path):
    postgres.execute(bank.SCHEMA)
    site.launch(postgres)
    with contextlib.closing(bank.Tellers(postgres, 1)) as tellers:
        wait_for(lambda: len(tellers.acknowledged) > 10)
    lines, expected = site.tail("shop", "--checkpoints"), bank.expected_events(postgres)
    assert bank.check_stream(lines, expected) > 0
    first = [line["type"] for line in lines].index("modify")
    before, (one, other), after = lines[:first], lines[first : first + 2], lines[first + 2 :]
    checkpoint = {"type": "checkpoint", "location": "1:1:1"}
    for middle, finding in [
        ([one], "was due"),
        ([one, other, other], "was due"),
        ([other, one], "was due"),
        ([one, checkpoint, other], "balance is off"),
    ]:
        with pytest.raises(AssertionError, match=finding):
            bank.check_stream(before + middle + after, expected)
    with pytest.raises(AssertionError, match="never came"):
        bank.check_stream(before, expected)

    # An update that the replica has not been sent.
    replica = Sqlite(site.sync("shop"))
    bank.check_replica(postgres, replica)
    postgres.execute("UPDATE accounts SET balance = balance + 1 WHERE id = 0")
    with pytest.raises(AssertionError, match="accounts"):
        bank.check_replica(postgres, replica)
