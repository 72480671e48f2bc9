"""An installation in a folder of its own, driven through the real programs."""

import itertools
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

from tests.support.grpc_client import Client

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("DBE_BIN", ROOT / "build" / "bin"))
CONTROL_LINES = ("start", "checkpoint")

# Below the ephemeral range, in a stretch of its own for each test process.
_ports = itertools.cycle(range(1000))
_first_port = 20000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw9")[2:]) % 12000


def free_port():
    while True:
        port = _first_port + next(_ports)
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what="", timeout=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what or condition}"
        time.sleep(0.02)
    return value


def wait_to_grow(measure, by, unless=lambda: False):
    goal = measure() + by
    wait_for(lambda: measure() > goal or unless(), f"more than {goal}")


def location(text):
    return tuple(int(part) for part in text.split(":"))


def updates(lines):
    return [line for line in lines if line["type"] not in CONTROL_LINES]


def ids(lines):
    return [(line.get("after") or line["before"])["id"] for line in lines if "after" in line or "before" in line]


class Running:
    """A program in the background, with its output in files."""

    def __init__(self, site, words, number):
        self.out = site.folder / f"{words[0]}-{number}.out"
        self.err = site.folder / f"{words[0]}-{number}.err"
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen(site.command(words), cwd=site.folder, env=site.env, stdout=out, stderr=err)

    def lines(self):
        return [json.loads(line) for line in self.out.read_text().split("\n")[:-1]]

    def wait_for_ids(self, expected):
        wait_for(lambda: len(ids(self.lines())) >= len(expected), f"ids {expected[-3:]} in {self.out}")
        assert ids(self.lines()) == expected

    def running(self):
        return self.process.poll() is None

    def wait(self):
        return self.process.wait(timeout=60)

    def stop(self):
        """Wine turns SIGINT into Ctrl-C."""
        self.process.send_signal(signal.SIGINT if self.process.args[0] == "wine" else signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.process.kill()
        self.wait()


class Site:
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.host_port = free_port()
        self.port = free_port()
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("DBENTERPRISE_", "PG"))}
        self.started = []
        self.config_file = folder / "dbenterprise.toml"

    def write_config(self, text):
        staged = self.folder / "staged.toml"
        staged.write_text(text)
        staged.replace(self.config_file)

    def configure(self, database, host="", source="", cache="", more=""):
        """One host source and one base source, both `shop`. A `cache` of None leaves the base uncached."""
        self.write_config(
            f'[host]\nlisten = "127.0.0.1:{self.host_port}"\n'
            f"[host.source.shop]\ndatabase = {json.dumps(database.url)}\n{host}\n"
            f'[director]\nlisten = "127.0.0.1:{self.port}"\n'
            f'[source.shop]\nupstream = "127.0.0.1:{self.host_port}"\n{source}\n'
            + ("" if cache is None else f"[source.shop.cache]\n{cache}\n")
            + more
        )

    def use_tls(self):
        request = (
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout tls.key -out tls.pem"
        )
        subprocess.run(
            ["openssl", *request.split(), "-addext", "subjectAltName=IP:127.0.0.1"],
            cwd=self.folder,
            check=True,
            capture_output=True,
        )
        text = self.config_file.read_text()
        for table in ("[host]\n", "[director]\n"):
            text = text.replace(table, table + 'tls = { certificate = "tls.pem", key = "tls.key" }\n')
        self.write_config(text)

    def launch(self, database, **settings):
        self.configure(database, **settings)
        self.run("dbserver", "prepare", "shop")
        return self.start_director()

    @staticmethod
    def command(words):
        return [str(BIN / words[0]), *map(str, words[1:])]

    def attempt(self, *words):
        return subprocess.run(
            self.command(words), cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=120
        )

    def run(self, *words):
        result = self.attempt(*words)
        assert result.returncode == 0, f"{words} exited with {result.returncode}: {result.stderr}"
        return result.stdout

    def fail(self, status, *words):
        """Returns what the program printed."""
        result = self.attempt(*words)
        assert result.returncode == status, f"{words} exited with {result.returncode}: {result.stdout}{result.stderr}"
        return result.stdout + result.stderr

    def start(self, *words):
        self.started.append(Running(self, words, len(self.started)))
        return self.started[-1]

    def _start_server(self, program, port):
        server = self.start(program, "run")
        wait_for(lambda: "listening on" in server.err.read_text() and accepts(port) or not server.running(), program)
        assert server.running(), server.err.read_text()
        return server

    def start_director(self):
        return self._start_server("dbdirector", self.port)

    def start_host(self):
        return self._start_server("dbserver", self.host_port)

    def tail(self, source, *words, start="earliest"):
        output = self.run("dbclient", "tail", source, "--from", start, "--once", *words)
        return [json.loads(line) for line in output.split("\n")[:-1]]

    def follow(self, source, *words, start="earliest"):
        client = self.start("dbclient", "tail", source, "--from", start, "--checkpoints", *words)
        wait_for(lambda: client.lines() or not client.running(), "tail to start")
        assert client.running(), client.err.read_text()
        return client

    def sync(self, source, *words):
        """Returns the SQLite replica's file."""
        replica = self.folder / f"{source}-replica.db"
        self.run("dbclient", "sync", source, "--to", f"sqlite:{replica}", "--once", *words)
        return replica

    def sync_to(self, replica, *words, source="shop"):
        return self.run("dbclient", "sync", source, "--to", replica.url, "--once", *words)

    def close_file(self):
        return int(self.run("dbserver", "close", "shop"))

    def status(self):
        return json.loads(self.run("dbenterprise", "status", "--json"))

    def source_status(self, name, kind="sources"):
        return next(source for source in self.status()[kind] if source["name"] == name)

    def served_from(self, source):
        return [client["served_from"] for client in self.source_status(source)["clients"]]

    def wait_until_cached(self, source="shop"):
        end = self.tail(source, "--checkpoints", start="latest")[-1]["location"]
        wait_for(lambda: location(self.source_status(source).get("end", "0")) >= location(end), f"{source} at {end}")

    def process_id(self, role):
        return wait_for(lambda: self.status()["processes"].get(role), role)

    def kill_role(self, role):
        """For a child of this site's director."""
        victim = self.process_id(role)
        os.kill(victim, signal.SIGKILL)
        wait_for(lambda: self.status()["processes"].get(role) != victim, f"{role} to die")

    def trail(self, name="shop", kind="cache"):
        return self.folder / "data" / kind / name

    def afns(self, name="shop", kind="cache"):
        return sorted(int(file.stem) for file in self.trail(name, kind).glob("*.audit"))

    def logs(self):
        return "".join(file.read_text() for file in (self.folder / "data" / "logs").glob("*.log"))

    def owner_token(self):
        return (self.folder / "data" / "owner.token").read_text().strip()

    def grpc(self, key=None):
        return Client(self.port, self.owner_token() if key is None else key)

    def is_healthy(self, port=None):
        with Client(port or self.port, None) as client:
            return client.channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=30) == b"\x08\x01"

    def close(self):
        for program in self.started:
            program.kill()


def local_source(name, *selects, cache="", settings=""):
    """A local source of `shop`. A `cache` of None leaves it uncached."""
    text = f'[source.{name}]\nbase = "shop"\n{settings}\n'
    if selects:
        text += f"select = {json.dumps(list(selects), ensure_ascii=False)}\n"
    return text if cache is None else f"{text}[source.{name}.cache]\n{cache}\n"
