"""A client, and a server that got its key as a container's does."""

import pytest

from stumpery import Client
from tests.front.helpers import CHURN, READ_KEY, entry_point
from tests.servers import Server
from tests.service.helpers import as_csv, endless_rows


@pytest.fixture(scope="session")
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture(scope="session")
def stumps(client):
    params = {"n_estimators": 12}
    return client.train(CHURN, "churned", name="front-stumps", algorithm="adaboost", params=params)


@pytest.fixture(scope="session")
def endless_table(tmp_path_factory):
    (path := tmp_path_factory.mktemp("tables") / "endless.csv").write_bytes(as_csv(endless_rows()))
    return path


@pytest.fixture(scope="package")
def locked(tmp_path_factory):
    """`key` is the one that the entry point made."""
    data_dir = tmp_path_factory.mktemp("container") / "data"
    data_dir.mkdir()
    running = Server(data_dir, prefix=entry_point(data_dir), read_keys=READ_KEY).start()
    running.key = (data_dir / "api-key").read_text().strip()
    yield running
    running.stop()
