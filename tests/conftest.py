"""Real servers on loopback. Share `server` where you can: a start takes seconds."""

import pytest

from tests.servers import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Default settings and no key, for the whole run. Give your models names of their own."""
    running = Server(tmp_path_factory.mktemp("shared") / "data").start()
    yield running
    running.stop()


@pytest.fixture(scope="session")
def api(server):
    """An httpx client of the shared server."""
    return server.api


@pytest.fixture(scope="module")
def start_server(tmp_path_factory):
    """Starts a `Server` with settings of its own, which lasts until the module's end."""
    started = []

    def start(data_dir=None, until="/ready", **settings):
        data_dir = data_dir or tmp_path_factory.mktemp("server") / "data"
        started.append(Server(data_dir, **settings).start(until))
        return started[-1]

    yield start
    for running in started:
        running.kill()
