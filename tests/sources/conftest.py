import pytest

from tests.sources.shops import Shop


@pytest.fixture
def connect(db, settings):
    def name_as_shop(url):
        settings.MANYARM_CONNECTIONS = {"shop": url}

    return name_as_shop


@pytest.fixture
def shop(connect, tmp_path):
    connect(url := f"sqlite:///{tmp_path}/shop.sqlite3")
    return Shop(url).reset()
