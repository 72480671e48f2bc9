"""The director's HTTP port, by plain requests and in a real browser."""

import contextlib
import http.client
import json
import shutil
import subprocess

import pytest

from tests.support.site import ROOT, free_port


class Console:
    def __init__(self, site):
        self.site = site
        self.port = free_port()

    def launch(self, database, director="", host_table="", **settings):
        site = self.site
        site.configure(database, **settings)
        text = site.config_file.read_text().replace("[host]\n", f"[host]\n{host_table}\n")
        site.write_config(text.replace("[director]\n", f'[director]\nconsole = "127.0.0.1:{self.port}"\n{director}\n'))
        site.run("dbserver", "prepare", "shop")
        self.director = site.start_director()
        return self

    def request(self, path, body=None, key=None, **headers):
        if key:
            headers["Authorization"] = f"Bearer {key}"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(
                "GET" if body is None else "POST", path, None if body is None else json.dumps(body), headers
            )
            response = connection.getresponse()
            return response.status, response.read().decode()

    def call(self, name, expect=200, **body):
        status, text = self.request(f"/api/{name}", body, self.site.owner_token())
        assert status == expect, text
        return json.loads(text) if status == 200 else text

    def save(self, edits, expect=200):
        """`edits` maps paths under [source], with dots, to values."""
        listed = [{"path": ["source", *path.split(".")], "json": json.dumps(value)} for path, value in edits.items()]
        return self.call("save", expect, version=self.call("settings")["version"], edits=listed)

    def metrics(self):
        text = self.request("/metrics", key=self.site.owner_token())[1]
        return {
            line.rpartition(" ")[0].removeprefix("dbenterprise_"): float(line.split()[-1])
            for line in text.splitlines()
            if line[0] != "#"
        }

    def link(self):
        return self.site.run("dbenterprise", "console").strip()


def tool(name):
    """One that `./dev peers` fetches."""
    found = next((ROOT / "build/tools").glob(f"**/bin/{name}"), None)
    return found or pytest.skip(f"{name} is missing; run ./dev peers")


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def chromium():
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    options = webdriver.ChromeOptions()
    # No name resolves, so nothing outside this machine can be asked for.
    for flag in (
        "headless=new",
        "no-sandbox",
        "disable-gpu",
        "disable-dev-shm-usage",
        "disable-background-networking",
        "no-proxy-server",
        "window-size=1280,900",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver"), port=free_port()), options=options)
