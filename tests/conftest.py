import os
from pathlib import Path

import pytest

from tests.support import orders
from tests.support.databases import PostgresServer, Sqlite
from tests.support.site import Site


@pytest.fixture
def make_site(tmp_path, request):
    sites = []

    def make(name):
        sites.append(Site(tmp_path / name))
        return sites[-1]

    yield make
    for site in sites:
        site.close()
        print(site.logs())  # Shown when the test fails.
    if "postgres_server" in request.fixturenames:
        request.getfixturevalue("postgres_server").drop_databases()


@pytest.fixture
def site(make_site):
    return make_site("site")


@pytest.fixture(scope="session")
def postgres_server():
    server = PostgresServer()
    yield server
    server.close()


@pytest.fixture
def postgres(postgres_server):
    return postgres_server.create_database()


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path / "shop.db")


@pytest.fixture
def shop(sqlite):
    """An SQLite database with an empty table of orders."""
    sqlite.execute(orders.SCHEMA)
    return sqlite


@pytest.fixture
def postgres_shop(postgres):
    postgres.execute(orders.SCHEMA)
    return postgres


@pytest.fixture(params=["sqlite", "postgres"])
def any_shop(request, shop, postgres_server):
    return shop if request.param == "sqlite" else request.getfixturevalue("postgres_shop")


@pytest.fixture
def public_data():
    if "TEST_DATA_DIR" not in os.environ:
        pytest.skip("TEST_DATA_DIR is not set")
    return Path(os.environ["TEST_DATA_DIR"])


@pytest.fixture
def postgres_replica(postgres_server):
    return postgres_server.create_database()


@pytest.fixture(params=["to sqlite", "to postgres"])
def replica(request, tmp_path, postgres_server):
    return Sqlite(tmp_path / "replica.db") if request.param == "to sqlite" else postgres_server.create_database()
