"""The clients against a stand-in that fails on cue, and `AsyncClient` against the service."""

import asyncio
import os
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from stumpery import AsyncClient, Client, RefusedError, UnreachableError, connection
from tests.front.helpers import CHURN, NEW_CUSTOMERS, ROW

OK, DROPPED, CUT_SHORT = (200, {}), (None, {}), (200, {"Content-Length": "99"})


class Scripted(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.headers["Idempotency-Key"], body))
        status, headers = self.server.script.pop(0)
        if status:
            self.send_response_only(status)
            for name, value in ({"Content-Length": "2"} | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"{}")

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture
def flaky(monkeypatch):
    """Answers as its `script` says. `pauses` are those that the client would have slept."""

    async def sleep(_, seconds):
        server.pauses.append(seconds)

    monkeypatch.setattr(connection.BlockingConnection, "sleep", sleep)
    with HTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.requests, server.pauses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_retry_waits_as_asked_and_sends_the_same_key_and_file(flaky):
    in_a_while = formatdate(time.time() + 25, usegmt=True)
    flaky.script = [
        (429, {"Retry-After": "5"}),
        DROPPED,
        (503, {"Retry-After": in_a_while}),
        OK,
        OK,
    ]
    client = Client(flaky.url)
    for _ in range(2):
        client.train(CHURN, "churned")
    keys = [key for key, _ in flaky.requests]
    assert len(set(keys[:4])) == 1 and keys[4] != keys[0]
    assert all(CHURN.read_bytes() in body for _, body in flaky.requests)
    assert 5 <= flaky.pauses[0] < 6 and flaky.pauses[1] < 1 and 10 < flaky.pauses[2] < 27


def test_a_pipe_is_sent_whole_each_time(flaky):
    flaky.script = [(503, {}), OK]
    reader, writer = os.pipe()
    os.write(writer, b"a,b\n1,2\n")
    os.close(writer)
    Client(flaky.url).upload(f"/dev/fd/{reader}")
    os.close(reader)
    assert [b"a,b\n1,2\n" in body for _, body in flaky.requests] == [True, True]


def test_a_download_that_broke_off_starts_again(flaky, tmp_path):
    flaky.script = [CUT_SHORT, OK]
    Client(flaky.url).export_model("any", tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == b"{}"


@pytest.mark.parametrize(
    "call, answer, attempts",
    [
        ("model", (503, {"Retry-After": "soon"}), 4),
        ("model", (429, {"Retry-After": "3600"}), 1),
        ("model", (422, {}), 1),
        ("model", (500, {}), 1),
        ("delete", (429, {}), 4),
        ("delete", (502, {}), 1),
        ("delete", DROPPED, 1),
    ],
)
def test_retries_are_bounded_and_never_repeat_what_may_have_happened(flaky, call, answer, attempts):
    flaky.script = [answer] * 9
    with pytest.raises((RefusedError, UnreachableError)):
        getattr(Client(flaky.url), call)("any")
    assert len(flaky.requests) == attempts


def test_the_two_clients_have_the_same_methods():
    def public(kind):
        return {name for name in dir(kind()) if not name.startswith("_")}

    assert public(Client) == public(AsyncClient)


def test_the_async_client_gives_the_same_answers(server, client, stumps, flaky, tmp_path):
    async def calls():
        async with AsyncClient(server.url) as fast, AsyncClient(flaky.url) as retrying:
            flaky.script = [DROPPED, OK]
            assert await retrying.upload(CHURN) == {}
            answers = await asyncio.gather(*[fast.predict(stumps["id"], [ROW]) for _ in range(5)])
            # The blocking client works inside a running loop too, as in a notebook.
            assert answers == [client.predict(stumps["id"], [ROW])] * 5
            rounds = [one async for one in fast.rounds(stumps["id"])]
            assert rounds == list(client.rounds(stumps["id"]))
            await fast.score(stumps["id"], NEW_CUSTOMERS, tmp_path / "async.csv")
            with pytest.raises(RefusedError, match="no model"):
                await fast.model("front-absent")

    asyncio.run(calls())
    client.score(stumps["id"], NEW_CUSTOMERS, tmp_path / "blocking.csv")
    assert (tmp_path / "async.csv").read_text() == (tmp_path / "blocking.csv").read_text()
