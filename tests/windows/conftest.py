import contextlib

import pytest

from tests.support.wine import WindowsSite, Wine


@pytest.fixture
def fresh_wine(tmp_path):
    with contextlib.closing(Wine(tmp_path / "wine")) as wine:
        yield wine
        print(wine.events.read_text())


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    with contextlib.closing(Wine(tmp_path_factory.mktemp("shared") / "wine")) as wine:
        yield wine


@pytest.fixture
def windows(wine, tmp_path):
    with contextlib.closing(WindowsSite(wine, tmp_path / "größe 日本")) as site:
        yield site
        print(site.logs())
        assert "has not stopped" not in site.logs()
