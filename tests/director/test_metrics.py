"""Metrics, health, and the syncs that the director keeps."""

import contextlib
import os
import signal
from pathlib import Path

import pytest

from tests.support import orders
from tests.support.console import Console, output_of, tool
from tests.support.site import ROOT, wait_for

BASE = '{source="shop",tier="base"}'


def test_metrics_count_updates_and_show_lag(site, postgres_shop):
    console = Console(site).launch(postgres_shop)
    site.sync("shop", "--name", 'the "west" team')
    site.wait_until_cached()
    before = console.metrics()
    site.run("dbenterprise", "pause")
    orders.insert(postgres_shop, 1, 2, 3)
    behind = wait_for(lambda: (metrics := console.metrics())["lag_seconds" + BASE] > 0.5 and metrics)
    assert behind["lag_bytes" + BASE] > 0 and behind["paused"] == 1
    assert 'held_log_bytes{source="shop",tier="host"}' in behind
    site.run("dbenterprise", "resume")
    site.wait_until_cached()
    after = console.metrics()
    assert after["updates_total" + BASE] - before["updates_total" + BASE] == 3
    assert (after["lag_seconds" + BASE], after["lag_bytes" + BASE]) == (0, 0)
    assert after[r'reader_lag_seconds{source="shop",tier="base",reader="the \"west\" team"}'] > 0.5
    console.request("/metrics")
    wait_for(lambda: console.metrics()['errors_total{process="director"}'] == 1)
    output_of(tool("promtool"), "check", "metrics", input=console.request("/metrics", key=site.owner_token())[1])
    assert "6 rules" in output_of(tool("promtool"), "check", "rules", ROOT / "examples/alerts.yml")


@contextlib.contextmanager
def frozen(process_ids):
    try:
        for process_id in process_ids:
            os.kill(process_id, signal.SIGSTOP)
        yield
    finally:
        for process_id in process_ids:
            os.kill(process_id, signal.SIGCONT)


@pytest.mark.parametrize("victim", ["host", "database"])
def test_health_fails_while_capture_is_stuck(site, postgres_shop, victim):
    console = Console(site).launch(postgres_shop, host_table='stuck_after = "3s"')
    health = lambda: (console.request("/healthz")[0], site.is_healthy())
    site.tail("shop")
    wait_for(lambda: health() == (200, True))
    backends = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    ours = [pid for (pid,) in postgres_shop.rows(backends + " AND application_name <> ''")]
    with frozen([site.process_id("host")] if victim == "host" else ours):
        wait_for(lambda: health() == (503, False))
        assert ("frozen" if victim == "host" else "stuck") in site.source_status("shop", "host_sources")["fault"]
    wait_for(lambda: health() == (200, True))


def test_the_director_keeps_configured_syncs_running(site, shop, postgres_replica):
    clients = f'[client.copy]\nsource = "shop"\nto = "{postgres_replica.url}"\n[client.bad]\nsource = "shop"\nto = "nowhere"\n'
    site.launch(shop, more=clients)
    has_table = "SELECT FROM pg_tables WHERE tablename = 'orders'"
    for count in (1, 2):
        orders.insert(shop, count)
        wait_for(
            lambda count=count: postgres_replica.rows(has_table) and len(postgres_replica.rows("TABLE orders")) == count
        )
        assert "sesame" not in Path(f"/proc/{site.process_id('client-copy')}/cmdline").read_text()
        site.kill_role("client-copy")
    wait_for(lambda: [sync["state"] for sync in site.status()["syncs"]] == ["fault", "running"])
    site.run("dbenterprise", "pause")
    site.configure(shop)
    wait_for(lambda: "client-copy" not in site.status()["processes"])
