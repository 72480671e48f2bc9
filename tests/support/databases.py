"""Real databases, reached without any of the product's code."""

import contextlib
import itertools
import os
import shutil
import sqlite3
import subprocess
import tempfile
import threading
from collections import Counter
from pathlib import Path

import psycopg2

from tests.support.site import free_port, wait_for


class Sqlite:
    def __init__(self, file):
        self.file = file
        self.url = f"sqlite:{file}"

    def connect(self):
        connection = sqlite3.connect(self.file, timeout=30, isolation_level=None)
        connection.text_factory = lambda text: text.decode(errors="surrogateescape")
        return connection

    def execute(self, script):
        with contextlib.closing(self.connect()) as connection:
            connection.executescript(script)

    def rows(self, query):
        with contextlib.closing(self.connect()) as connection:
            return connection.execute(query).fetchall()

    def tables(self):
        names = self.rows("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY name")
        return [name for (name,) in names if not name.startswith(("_dbenterprise_", "sqlite_"))]


class Postgres:
    """One database, as a role that owns its tables and has REPLICATION, and no more."""

    def __init__(self, server, name, role="app"):
        self.server = server
        self.name = name
        self.url = f"postgresql://{role}:sesame@127.0.0.1:{server.port}/{name}"

    def connect(self):
        connection = psycopg2.connect(self.url, options="-c DateStyle=ISO -c TimeZone=UTC -c extra_float_digits=3")
        connection.autocommit = True
        return connection

    def execute(self, *scripts):
        """Each script is one transaction, unless it says otherwise."""
        with contextlib.closing(self.connect()) as connection:
            for script in scripts:
                connection.cursor().execute(script)

    def rows(self, query):
        with contextlib.closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(query)
            return cursor.fetchall()

    def as_superuser(self):
        return Postgres(self.server, self.name, "postgres")

    def psql(self, *words):
        subprocess.run([self.server.bin / "psql", "-qX", "-v", "ON_ERROR_STOP=1", *words, self.url], check=True)


class PostgresServer:
    """A server of our own on loopback. POSTGRES_BIN picks its programs; the default is the newest installed."""

    def __init__(self, settings=("fsync=off",)):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: int(path.parts[-3]))
        self.bin = Path(os.environ.get("POSTGRES_BIN") or installed[-1].parent)
        self.folder = Path(tempfile.mkdtemp(prefix="dbe-postgres-"))
        self.port = free_port()
        self.settings = ["wal_level=logical", "max_replication_slots=100", "max_wal_senders=100", *settings]
        self.numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self.user = "nobody" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        (self.folder / "password").write_text("sesame")
        options = ["-U", "postgres", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [self.bin / "initdb", "-D", "data", *options], check=True, capture_output=True, **self._as_owner()
        )
        self.start()
        self.admin = Postgres(self, "postgres", "postgres")
        self.admin.execute("CREATE ROLE app LOGIN REPLICATION PASSWORD 'sesame'")

    def _as_owner(self):
        return {"cwd": self.folder, "user": self.user}

    def start(self):
        settings = [f"port={self.port}", "listen_addresses=127.0.0.1", f"unix_socket_directories={self.folder}"]
        command = [self.bin / "postgres", "-D", "data", *(f"--{setting}" for setting in settings + self.settings)]

        def ready():
            # After a kill, the old server's children may hold its memory for a moment.
            if self.process is None or self.process.poll() is not None:
                with (self.folder / "log").open("a") as log:
                    self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_owner())
            return (
                subprocess.run([self.bin / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]).returncode == 0
            )

        self.process = None
        wait_for(ready, f"PostgreSQL in {self.folder}")

    def stop(self, mode="immediate"):
        subprocess.run(
            [self.bin / "pg_ctl", "-s", "-D", "data", "-m", mode, "-W", "stop"], check=True, **self._as_owner()
        )
        self.process.wait(timeout=60)

    def create_database(self, options=""):
        name = f"shop{next(self.numbers)}"
        self.admin.execute(f"CREATE DATABASE {name} {options}", f"GRANT CREATE ON DATABASE {name} TO app")
        Postgres(self, name, "postgres").execute("GRANT CREATE ON SCHEMA public TO app")
        return Postgres(self, name)

    def drop_databases(self):
        def dropped():
            with contextlib.suppress(psycopg2.errors.ObjectInUse):
                for (name,) in self.admin.rows("SELECT datname FROM pg_database WHERE datname LIKE 'shop%'"):
                    self.admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
                return True

        wait_for(dropped, "slots to be let go")

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)


def same_rows(left, right):
    """As multisets, telling 1 from 1.0 and -0.0 from 0.0."""
    left, right = Counter(map(repr, left)), Counter(map(repr, right))
    assert left == right, f"only left: {list(left - right)[:5]}; only right: {list(right - left)[:5]}"


def same_sqlite_tables(source, replica_file):
    replica = Sqlite(replica_file)
    assert set(source.tables()) <= set(replica.tables())
    for table in source.tables():
        query = 'SELECT * FROM "{}"'.format(table.replace('"', '""'))
        same_rows(source.rows(query), replica.rows(query))


@contextlib.contextmanager
def writing(database, statement_for):
    """Runs `statement_for(n)` for n = 0, 1, ... on a thread. Yields a function that waits for some more of them."""
    stop = threading.Event()
    done = []
    failures = []

    def write():
        try:
            with contextlib.closing(database.connect()) as connection:
                run = connection.executescript if isinstance(database, Sqlite) else connection.cursor().execute
                while not stop.wait(0.001):
                    run(statement_for(len(done)))
                    done.append(None)
        except Exception as failure:
            failures.append(failure)

    def wait_for_more(count=20):
        goal = len(done) + count
        wait_for(lambda: len(done) >= goal or failures, "the application to write")

    thread = threading.Thread(target=write)
    thread.start()
    try:
        yield wait_for_more
    finally:
        stop.set()
        thread.join()
    assert not failures, "the application's own write failed"
