"""The direct path gives the route's answers, and passes on every other request."""

import asyncio
import json
import socket
from http.client import HTTPResponse
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import uvicorn
from uvicorn.server import ServerState

from app.api.direct_path import DirectPath
from app.api.protocol import DIRECT_PATH, Protocol
from app.serving.loaded_model import load
from app.serving.predictor import Predictor
from app.settings import Settings
from tests.servers import eventually
from tests.service.helpers import churn_rows, ok, train

ROWS = [{k: v for k, v in row.items() if k != "churn"} for row in churn_rows(400, seed=1)]
ANSWERED = [
    {"rows": ROWS[:1]},
    {"rows": ROWS[1:3]},
    {"rows": [list(ROWS[3].values())]},
    {"rows": [ROWS[4] | {"plan": "unseen"}]},
    {"rows": [{"months": 3}], "allow_missing": True},
    {"rows": ROWS[5:6], "threshold": 0.1},
    {"rows": ROWS[6:8], "threshold": 0.1},
    {"rows": ROWS[5:6], "rounds": 1},
]
PASSED_ON = [
    {"rows": [ROWS[0] | {"months": "many"}]},
    {"rows": [{"months": 3}]},
    {"rows": ROWS[:1], "rounds": True},
    {"rows": ROWS[:1], "keep": ["plan"]},
    {"rows": ROWS[:1], "dataset": ""},
    {"rows": ROWS[:1], "model": "absent"},
    {"rows": 1},
    {},
]


@pytest.fixture(scope="module")
def model_id(api):
    return train(api)["id"]


def request_bytes(model_id, fields, *lines):
    body = json.dumps({"model": model_id} | fields)
    head = ["POST /predict HTTP/1.1", "Host: localhost", "Content-Type: application/json", *lines]
    return "\r\n".join([*head, f"Content-Length: {len(body)}", "", body]).encode()


def by_route(api, model_id, fields):
    """FastAPI's route takes a request that accepts several types."""
    accept = {"Accept": "application/json, text/plain"}
    return api.post("/predict", json={"model": model_id} | fields, headers=accept)


def test_requests_of_one_iteration_are_answered_or_passed_on(api, model_id):
    loaded = load(model_id, 1, api.get(f"/models/{model_id}/export").content)
    models = SimpleNamespace(get_loaded={model_id: (loaded, None)}.get, alias_options={}.get)
    counted, on_quick_call = [], Mock()
    counter = SimpleNamespace(on_batch=id, on_complete=lambda call: counted.append(call.n_rows))
    predictor = Predictor(models, [counter], on_quick_call)
    services = SimpleNamespace(settings=Settings(), cache=models, predictor=predictor)

    async def echo(scope, receive, send):
        await send({"type": "http.response.start", "status": 418, "headers": []})
        await send({"type": "http.response.body", "body": (await receive())["body"]})

    async def ask(requests):
        config, state = uvicorn.Config(echo, log_config=None, access_log=False), ServerState()
        shared, loop = {DIRECT_PATH: DirectPath(services)}, asyncio.get_running_loop()
        listener = await loop.create_server(lambda: Protocol(config, state, shared), "127.0.0.1")
        async with listener:
            address = listener.sockets[0].getsockname()
            streams = [await asyncio.open_connection(*address) for _ in requests]
            for fields, (_, writer) in zip(requests, streams, strict=True):
                writer.write(request_bytes(model_id, fields, "Connection: close"))
            return [await reader.read() for reader, _ in streams]

    answers = asyncio.run(ask(ANSWERED + PASSED_ON))
    for fields, answer in zip(ANSWERED, answers, strict=False):
        assert answer.partition(b"\r\n\r\n")[2] == by_route(api, model_id, fields).content
    for fields, answer in zip(PASSED_ON, answers[len(ANSWERED) :], strict=True):
        assert answer.startswith(b"HTTP/1.1 418")
        assert json.dumps({"model": model_id} | fields).encode() in answer
    assert sum(counted) == sum(len(fields["rows"]) for fields in ANSWERED)
    assert on_quick_call.called


def test_pipelined_requests_in_pieces_are_answered_in_order(server, model_id):
    requests = [fields for pair in zip(ANSWERED, PASSED_ON, strict=True) for fields in pair]
    sent = b"".join(
        request_bytes(model_id, fields, f"X-Request-ID: piped-{at}")
        for at, fields in enumerate(requests)
    )
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        for start in range(0, len(sent), 100):
            connection.sendall(sent[start : start + 100])
        unbuffered = SimpleNamespace(makefile=lambda mode: connection.makefile(mode, 1))
        for at, fields in enumerate(requests):
            (answer := HTTPResponse(unbuffered)).begin()
            expected, document = by_route(server.api, model_id, fields), json.load(answer)
            assert answer.headers["x-request-id"] == f"piped-{at}"
            assert sorted(map(str.lower, answer.headers)) == sorted(expected.headers)
            assert answer.status == expected.status_code
            assert document | {"request_id": 0} == expected.json() | {"request_id": 0}


def test_deeply_nested_fields_are_refused_with_no_error_in_the_log(server, model_id):
    body = f'{{"model": "{model_id}", "rows": [], "rounds": {"[" * 1000}{"]" * 1000}}}'
    headers = {"Content-Type": "application/json", "X-Request-ID": "nested"}
    assert server.api.post("/predict", content=body, headers=headers).status_code == 422
    eventually(lambda: '"request_id":"nested"' in server.log())
    assert "_answer_waiting" not in server.log()


@pytest.mark.parametrize("rows", [ROWS[:1], ROWS * 10], ids=["direct", "large"])
@pytest.mark.parametrize("connection", ["Upgrade, HTTP2-Settings", "Upgrade, close"])
def test_a_request_that_offers_http_2_keeps_its_body(api, model_id, rows, connection):
    offer = {"Connection": connection, "Upgrade": "h2c", "HTTP2-Settings": "AAEAAEAA"}
    answer = api.post("/predict", json={"model": model_id, "rows": rows}, headers=offer)
    assert ok(answer) == ok(by_route(api, model_id, {"rows": rows}))


@pytest.mark.parametrize("times", [1, 40])  # the larger body is read a piece at a time
def test_scanned_rows_get_the_answers_of_a_table(api, model_id, times):
    rows = [*ROWS, ROWS[0] | {"plan": "unseen"}] * times
    answer = ok(api.post("/predict", json={"model": model_id, "rows": rows}))
    table = {"file": ("rows.json", json.dumps(rows))}
    assert answer == ok(api.post("/predict", data={"model": model_id}, files=table))
    assert answer["warnings"]
    rows[-2] = ROWS[0] | {"months": "many"}
    refused = api.post("/predict", json={"model": model_id, "rows": rows})
    assert f"In row {len(rows) - 1} of column 'months'" in refused.json()["detail"]
