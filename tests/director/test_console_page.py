"""The console in Chromium. With SCREENSHOTS set to a folder, pictures go there."""

import os
import tomllib

import pytest
from selenium.webdriver import Keys

from tests.support import orders
from tests.support.console import Console, chromium
from tests.support.databases import writing
from tests.support.site import ids, local_source, wait_for, wait_to_grow

MARKUP = "<img src=x onerror=document.title=1>"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def find(self, selector):
        shown = lambda: [node for node in self.browser.find_elements("css selector", selector) if node.is_displayed()]
        return wait_for(shown, selector, timeout=20)[0]

    def press(self, label):
        """By keyboard."""
        script = "const hit = [...document.querySelectorAll('a, button')].find(n => n.textContent == arguments[0]); hit?.focus(); return !!hit"
        wait_for(lambda: self.browser.execute_script(script, label), label, timeout=20)
        self.browser.switch_to.active_element.send_keys(Keys.ENTER)

    def go(self, place):
        self.browser.execute_script("location.hash = arguments[0]", place)

    def shows(self, text, selector="body"):
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"
        wait_for(lambda: text in self.browser.execute_script(script, selector), text, timeout=30)

    def photograph(self, name):
        for scheme in ("dark", "light") if "SCREENSHOTS" in os.environ else ():
            self.browser.execute_cdp_cmd(
                "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
            )
            self.browser.save_screenshot(f"{os.environ['SCREENSHOTS']}/{name}-{scheme}.png")


@pytest.fixture
def page():
    with chromium() as browser:
        yield Page(browser)
        assert [entry for entry in browser.get_log("browser") if entry["source"] != "network"] == []


def test_it_shows_what_moves_and_what_to_do(site, postgres_shop, page):
    clients = '[client.reports]\nsource = "shop"\nto = "sqlite:reports.db"\n'
    console = Console(site).launch(postgres_shop, more=local_source("west", orders.WEST) + clients)
    page.browser.get(f"http://127.0.0.1:{console.port}/")
    page.shows("dbenterprise console")
    page.browser.get(console.link())
    page.shows("idle", "#tree")
    assert "pass" not in page.browser.current_url
    for first, reader in ((1, "warehouse"), (3, "billing")):
        orders.fill_files(site, postgres_shop, 2, first)
        site.tail("shop", "--name", reader, "--until", first)
    site.follow("shop")
    page.go("/source/shop/activity")
    with writing(postgres_shop, lambda n: orders.churn(n + 100)):
        page.shows("active", "main")
        for text in ("warehouse", "100 audit blocks, 100,000 updates, 5 seconds", "cache", "running"):
            page.shows(text, "main")
        wait_to_grow(
            lambda: page.browser.execute_script("return document.querySelector('polyline').points.length"),
            14 if "SCREENSHOTS" in os.environ else 0,
        )
        page.photograph("activity")
    page.press("Pause")
    page.shows("paused", "#health")
    page.press("Resume")
    postgres_shop.execute("ALTER TABLE orders DROP amount")
    page.go("/")
    page.shows("no column amount", "main .error")
    page.photograph("fault")
    page.press("Quit")
    page.browser.switch_to.alert.accept()
    page.shows("does not answer")
    assert console.director.wait() == 0


def test_a_local_source_is_built_previewed_and_saved(site, shop, page):
    orders.insert(shop, 1, 2)
    shop.execute(f"INSERT INTO orders VALUES (3, 4, 0, '{MARKUP}'); CREATE TABLE \"{MARKUP}\" (id)")
    console = Console(site).launch(shop, more="# Kept.\n")
    before = site.config_file.read_text()
    page.browser.get(console.link())
    page.shows("shop", "#tree")
    page.go("/source/shop/activity")
    page.press("Add local source")
    page.find("[name=name]").send_keys("east")
    page.find("[name=orders]").send_keys(" ")
    page.find("[name=amount]").send_keys(" ")
    page.find("[name=where]").send_keys("regio = 4")
    page.shows("no column regio", "fieldset:has([name=orders]) .error")
    page.find("[name=where]").send_keys(Keys.LEFT * 4, "n")
    page.shows(MARKUP, "fieldset:has([name=orders]) .preview")
    assert page.browser.find_elements("css selector", "main img") == []
    page.press("Add to the edits")
    page.photograph("builder")
    page.press("Cache")
    page.find("[name='cache.keep']").send_keys("soon")
    page.press("Save")
    page.shows("keep", "footer .error")
    assert site.config_file.read_text() == before
    page.photograph("cache")
    page.find("[name='cache.keep']").send_keys(Keys.BACKSPACE * 4, "3d")
    page.press("Checkpoint")
    page.find("[name='checkpoint.seconds.default']").send_keys("9")
    page.press("Save")
    page.shows("east", "#tree")
    saved = tomllib.loads(site.config_file.read_text())["source"]
    assert (saved["shop"]["cache"], saved["shop"]["checkpoint"]) == ({"keep": "3d"}, {"seconds": {"default": 9}})
    assert "# Kept." in site.config_file.read_text()
    rows = site.tail("east", start="clone")
    assert ids(rows) == [3] and "amount" not in rows[-1]["after"]
    page.go("/source/east/properties")
    page.find("[name=select]").send_keys(Keys.CONTROL, "a", Keys.NULL, Keys.BACKSPACE)
    page.press("Save")
    page.shows("must not be empty", "footer .error")
