"""Who may use the console, and what Save does to the configuration."""

import tomllib

import pytest

from tests.support import orders
from tests.support.console import Console
from tests.support.site import ids, wait_for

WEST = """
# For the west team.
[source.West]   # since March
base = "shop"
key = "hunter2"
select = [
  "SELECT id FROM orders WHERE secret <> '#'",  # ids only
]
checkpoint = { updates = { default = 7, max = 9 } }
[source.West.cache]
keep = "1d"   # é, as agreed
"""


@pytest.fixture
def console(site, shop):
    return Console(site).launch(shop, director='metrics_key = "scrape"', more=WEST)


def test_only_a_pass_or_the_owner_token_opens_it(console):
    link_pass = console.link().partition("#pass=")[2]
    session = console.request("/api/sign-in", {}, link_pass)[1].split('"')[3]
    assert console.request("/api/status", {}, session)[0] == 200
    prolonged = "9" + session
    for key in (None, "hunter2", "scrape", link_pass, prolonged):
        assert console.request("/api/status", {}, key)[0] == 401
    assert console.request("/api/sign-in", {}, session)[0] == 401
    assert console.request("/api/quit", {}, session, Origin="http://other.example")[0] == 403
    assert console.request("/api/quit", {}, session, Host="rebound.example:80")[0] == 403
    assert console.request("/api/quit", key=session)[0] == 404
    assert [console.request("/metrics", key=key)[0] for key in (None, "hunter2", "scrape")] == [401, 401, 200]
    assert console.request("/healthz") == (200, "ok\n")
    assert "hunter2" not in str(console.call("settings"))
    (console.site.folder / "data/owner.token").write_text("a-new-token")
    assert console.request("/api/status", {}, session)[0] == 401


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_save_changes_only_what_was_edited(console, line_end):
    file = console.site.config_file
    file.write_bytes(file.read_text().replace("\n", line_end).encode())
    file.chmod(0o640)
    before = file.read_bytes().decode()
    console.save({"west.cache.keep": "2d"})
    assert file.read_bytes().decode() == before.replace('"1d"', '"2d"')
    statement = "SELECT id FROM orders WHERE secret <> '\"\\\n]'"
    console.save(
        {
            "west.select": [statement],
            "west.checkpoint.updates.max": None,
            "west.cache.max_size": "1GiB",
            "shop.checkpoint.seconds.default": 3,
            "shop.checkpoint.seconds.max": 8,
            "east.base": "shop",
            "east.cache": {},
        }
    )
    saved = tomllib.loads(file.read_text())["source"]
    assert saved["West"]["select"] == [statement]
    assert saved["West"]["checkpoint"] == {"updates": {"default": 7}}
    assert saved["West"]["cache"] == {"keep": "2d", "max_size": "1GiB"}
    assert saved["shop"]["checkpoint"] == {"seconds": {"default": 3, "max": 8}}
    assert saved["east"] == {"base": "shop", "cache": {}}
    console.save({"west": None})
    assert set(tomllib.loads(file.read_text())["source"]) == {"shop", "east"}
    assert all(
        comment in file.read_text()
        for comment in ("# For the west team.", "# since March", "# ids only", "# é, as agreed")
    )
    assert file.read_bytes().count(line_end.encode()) == file.read_bytes().count(b"\n")
    assert file.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    "style", ['[source.east]\nbase = "shop"\ncache.keep = "1d"', '[source]\neast.base = "shop"\neast.cache.keep = "1d"']
)
def test_save_adds_beside_dotted_keys(site, shop, style):
    console = Console(site).launch(shop, more=style)
    console.save({"east.cache.max_size": "1GiB", "east.checkpoint.seconds.default": 2})
    assert tomllib.loads(site.config_file.read_text())["source"]["east"] == {
        "base": "shop",
        "cache": {"keep": "1d", "max_size": "1GiB"},
        "checkpoint": {"seconds": {"default": 2}},
    }


def test_a_wrong_or_stale_edit_saves_nothing(console):
    file = console.site.config_file
    version = console.call("settings")["version"]
    file.write_text(text := file.read_text() + "# Added by hand.\n")
    assert "changed meanwhile" in console.call(
        "save", 409, version=version, edits=[{"path": ["source", "west"], "json": "null"}]
    )
    assert "keep" in console.save({"west.cache.keep": "soon"}, 400)
    assert "no column nothing" in console.save({"west.select": ["SELECT id, nothing FROM orders"]}, 400)
    assert "on_notify" in console.save({"shop.on_notify": ["true"]}, 400)
    assert file.read_text() == text


def test_caching_is_started_paused_and_stopped(site, shop):
    console = Console(site).launch(shop, cache='start = "manual"')
    orders.fill_files(site, shop, 3)
    console.call("cache", 400, source="shop", range="--extract")
    console.call("cache", source="shop", range="2-3")
    wait_for(lambda: site.afns() == [2, 3] and "cache-shop" not in site.status()["processes"])
    console.call("pause")
    assert "paused" in console.call("cache", 400, source="shop")
    console.call("resume")
    assert ids(site.tail("shop")) == [1, 2, 3]
    console.call("quit")
    assert console.director.wait() == 0


def test_a_preview_stops_at_twenty_rows(site, any_shop):
    orders.insert(any_shop, *range(100))
    console = Console(site).launch(any_shop)
    few = console.call("preview", source="shop", select=["SELECT id FROM orders WHERE id > 97"], with_rows=True)
    assert (few["rows"], few["complete"]) == ([{"id": 98}, {"id": 99}], True)
    many = console.call("preview", source="shop", select=["SELECT id FROM orders"], with_rows=True)
    assert (len(many["rows"]), many["complete"]) == (20, False)


def test_the_console_keeps_to_the_directors_rules_for_networks(site, shop):
    site.configure(shop)
    site.write_config(site.config_file.read_text().replace("[director]\n", '[director]\nconsole = "0.0.0.0:8080"\n'))
    assert "beyond loopback" in site.fail(2, "dbenterprise", "console")
