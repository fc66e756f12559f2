"""No request can take the service down: large bodies, full lanes, callers that stall or leave."""

import gzip
import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import parse_headers
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from app.registry.records import Summary
from app.registry.registry import Registry
from app.serving.inputs import JsonRows
from app.settings import Settings
from ensembles.model.pipeline import Pipeline
from tests.servers import eventually
from tests.service.helpers import as_csv, churn_rows, ok, predict, problem, train

HEAD = b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
UPLOAD = (
    HEAD + b"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 99000000\r\n\r\n"
    b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'
    + b"1,2\n"
    * 300_000
)
ROWS = churn_rows(100, seed=1)
TIMES = 200  # copies of ROWS, for a body of over a megabyte


@pytest.fixture(scope="module")
def model(api):
    return train(api, algorithm="adaboost")["id"]


@pytest.fixture(scope="module")
def tight(start_server):
    """A server that waits for nobody. It has a few hundred MB of memory to spare."""
    server = start_server(
        max_stall_seconds=1, max_wait_seconds=0.2, max_uploads=2, memory_bytes=1200 * 2**20
    )
    train(server.api, name="m", algorithm="gradient_boosting")
    return server


def connect(server, *pieces):
    connection = socket.create_connection(("127.0.0.1", server.port), 30)
    for piece in pieces:
        connection.sendall(piece)
    return connection


def last_answer(connection):
    """The status and `detail` of the answer after which the server hangs up."""
    with connection, connection.makefile("rb") as stream:
        answer = json.loads(stream.read().rpartition(b"\r\n\r\n")[2])
    return answer["status"], answer["detail"]


def scratch_files(server):
    paths = (file.path for file in server.processes()[0].open_files())
    names = [path.name for path in server.data_dir.glob("scratch/*/*")]
    return [name for name in [*paths, *names] if "tmp" in name.rpartition("/")[2]]


def test_a_large_body_gets_the_answers_of_small_ones(api, model):
    expected, many = predict(api, model, ROWS), ROWS * TIMES
    text = json.dumps({"rows": many, "model": model})
    answers = [
        api.post("/predict", content=text),
        api.post("/predict", content=iter([text[:9].encode(), text[9:].encode()])),
        api.post("/predict", data={"model": model}, files={"rows": (None, json.dumps(many))}),
    ]
    for answer in map(ok, answers):
        assert answer == expected | {
            n: expected[n] * TIMES for n in ("predictions", "probabilities")
        }
    table = api.post("/predict", content=text, headers={"Accept": "application/parquet"})
    assert pl.read_parquet(table.content)["prediction"].to_list() == expected["predictions"] * TIMES


def test_a_large_body_is_checked_as_a_whole(api, model):
    def post(rows):
        return api.post("/predict", json={"model": model, "rows": rows})

    lacking = [{"months": row["months"], "charge": 1 / 3} for row in ROWS] * 2 * TIMES
    assert "lack the column 'plan'" in problem(post(lacking), 422)
    assert "Some rows lack 'plan'" in ok(post([*lacking, ROWS[0]]))["warnings"][0]
    bad_last = post([*ROWS * TIMES, ROWS[0] | {"months": "many"}])
    assert ok(bad_last, 422)["errors"][0]["row"] == len(ROWS) * TIMES + 1
    broken = json.dumps({"model": model, "rows": [*ROWS * TIMES, "@"]}).replace('"@"', "oops")
    assert "not valid JSON" in problem(api.post("/predict", content=broken), 422)
    no_rows = f'{{"model": "{model}", "rows": [{" " * 2**21}]}}'
    assert ok(api.post("/predict", content=no_rows))["predictions"] == []
    names = {"model": model, "rows": ROWS, "columns": [0] * 2_000_000}
    assert "beside its rows" in problem(api.post("/predict", json=names), 413)


def test_a_large_body_is_stored_as_the_same_table_as_a_file(api):
    text = json.dumps(ROWS * TIMES)
    by_body = ok(api.post("/datasets", content=f'{{"rows": {text}}}'), 201)
    assert by_body["n_rows"] == len(ROWS) * TIMES
    assert by_body["id"] == ok(api.post("/datasets", files={"file": ("t.json", text)}), 201)["id"]


@pytest.mark.parametrize("binary", [False, True])
def test_large_tensors_get_the_answers_of_small_rows(api, binary):
    model = train(api, ignore=["plan"])["id"]
    X = np.tile([[row["months"], row["charge"]] for row in ROWS], (1000, 1))
    tensor = {"name": "x", "shape": X.shape, "datatype": "FP64"}
    tensor |= {"parameters": {"binary_data_size": X.nbytes}} if binary else {"data": X.tolist()}
    header = json.dumps({"inputs": [tensor]}).encode()
    answer = api.post(
        f"/v2/models/{model}/infer",
        content=header + X.tobytes() * binary,
        headers={"Inference-Header-Content-Length": str(len(header))},
    )
    expected = np.ravel(predict(api, model, ROWS)["probabilities"]).tolist()
    assert ok(answer)["outputs"][1]["data"] == expected * 1000


def test_long_whole_numbers_in_a_body_stay_apart(api):
    codes = [12345678901234567890123 + at for at in range(2)]
    rows = [{"code": codes[at % 2], "churn": "ab"[at % 2]} for at in range(40)]
    model = train(api, rows=rows, algorithm="adaboost", column_types={"code": "category"})["id"]
    assert predict(api, model, rows[:2])["predictions"] == ["a", "b"]
    for fields in ({"params": {"min_samples_leaf": codes[0]}}, {"positive_class": codes[0]}):
        problem(api.post("/train", json={"rows": rows, "target": "churn"} | fields), 422)


def test_rows_that_are_slow_to_match_get_the_same_answer_off_the_event_loop(api, model):
    spare = dict.fromkeys(map(str, range(500)), 0)
    upper = {name.upper(): cell for name, cell in ROWS[0].items()}
    assert predict(api, model, [upper | spare]) == predict(api, model, ROWS[:1])
    refused = api.post("/predict", json={"model": model, "rows": [spare]})
    assert "lack the column" in problem(refused, 422)
    schema = Pipeline.from_bytes(api.get(f"/models/{model}/export").content).schema
    assert not JsonRows([upper | spare], None).are_quick_to_encode(schema, 5000)
    assert JsonRows([ROWS[0] | spare], None).are_quick_to_encode(schema, 5000)


def test_a_call_that_takes_no_table_takes_no_large_body(api, model):
    answer = api.post(f"/models/{model}/bias-variance", json={"n_refits": [0] * 100_000})
    assert "takes no table" in problem(answer, 413)


def test_an_unknown_query_parameter_is_refused(api, model):
    assert "'limit'" in problem(api.get("/models?limt=1"), 422)
    assert "'round'" in problem(api.get(f"/models/{model}/plots/tree?rnd=1"), 422)
    prediction = api.post("/predict?threshold=0.1", json={"model": model, "rows": ROWS[:1]})
    assert "'threshold' is not a query parameter" in problem(prediction, 422)
    assert api.get("/?from=mail").is_success


def test_headers_have_a_limit_and_so_do_trailers(server):
    assert server.api.get("/health", headers={"X-Long": "x" * 60_000}).is_success
    chunked = HEAD + b"Transfer-Encoding: chunked\r\n\r\n1\r\n{\r\n0\r\n"
    for start in (HEAD, chunked):
        status, detail = last_answer(connect(server, start, b"X: x\r\n" * 50_000, b"\r\n"))
        assert status == 431 and "65,536 bytes" in detail


def test_small_answers_keep_their_order_and_headers_however_they_are_asked_for(server, model):
    def request(row, header=b""):
        body = json.dumps({"model": model, "rows": [row]}).encode()
        headers = b"Content-Type: application/json\r\nX-Request-Id: a\r\nContent-Length: %d\r\n"
        return HEAD + header + headers % len(body) + b"\r\n" + body

    def read_answer(stream):
        assert stream.readline() == b"HTTP/1.1 200 OK\r\n"
        headers = dict(parse_headers(stream))
        assert headers.pop("date")
        return headers, json.loads(stream.read(int(headers["content-length"])))

    with connect(server) as connection, connection.makefile("rb") as stream:
        alone = []
        for row in ROWS[:5]:
            connection.sendall(request(row))
            alone.append(read_answer(stream))
        connection.sendall(b"".join(map(request, ROWS[:5])))  # pipelined
        assert [read_answer(stream) for _ in alone] == alone
        connection.sendall(request(ROWS[0], b"Connection: close\r\n"))
        assert read_answer(stream) == (alone[0][0] | {"connection": "close"}, alone[0][1])
        assert not stream.read()


def test_stalled_callers_are_cut_off_and_a_waiting_one_is_not(tight):
    silent = connect(tight)
    stalled = [
        connect(tight, start) for start in (HEAD, HEAD + b"Content-Length: 9\r\n\r\n{", UPLOAD)
    ]
    patient = connect(tight, b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert [last_answer(connection)[0] for connection in stalled] == [408] * 3
    with silent, patient, patient.makefile("rb") as stream:
        assert silent.recv(1) == b""
        patient.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        assert stream.read().count(b"200 OK") == 2


def test_an_answer_that_nobody_reads_is_dropped(tight):
    text = json.dumps({"model": "m", "rows": [[1, 1, "pro"]] * 400_000}).encode()
    head = HEAD + b"X-Request-ID: unread\r\nContent-Length: %d\r\n\r\n" % len(text)
    with connect(tight, head, text):
        eventually(lambda: any(one["request_id"] == "unread" for one in tight.events("request")))
        eventually(lambda: not scratch_files(tight))


def test_uploads_are_limited_and_leave_nothing_behind(tight):
    def large_upload():
        return tight.api.post("/predict", data={"model": "m"}, files={"file": b"x" * 2**21})

    def refusal():
        with ExitStack() as holders:
            for _ in range(3):
                holders.enter_context(connect(tight, UPLOAD))
            answer = large_upload()
            ok(tight.api.post("/predict", data={"model": "m"}, files={"file": as_csv(ROWS)}))
            return answer.status_code == 429 and answer

    refused = eventually(refusal)
    assert "uploads" in problem(refused, 429) and refused.headers["retry-after"]
    n_descriptors = tight.processes()[0].num_fds()
    for _ in range(30):
        connect(tight, UPLOAD).close()
    eventually(lambda: not scratch_files(tight) and tight.processes()[0].num_fds() <= n_descriptors)


def test_small_requests_pass_full_lanes_and_work_stops_when_its_caller_leaves(tight):
    api = tight.api
    slow = train(api, rows=churn_rows(5000), params={"n_estimators": 500})["id"]
    head = f"POST /models/{slow}/bias-variance HTTP/1.1\r\nHost: localhost\r\n".encode()
    refit = head + b'Content-Length: 18\r\n\r\n{"n_refits": 1000}'

    def refits_that_ended():
        return [one["status"] for one in tight.events("request") if "bias-var" in one["path"]]

    def analysis():
        return api.get("/models/m/dependence?feature=months")

    summary = Summary.model_validate(ok(api.get("/models/m")))
    with closing(Registry(Settings(data_dir=tight.data_dir))) as registry:
        for _ in range(101):
            registry.models.add_trained(b"", summary, None, "listed")
    listed = ok(api.get("/models?limit=10000&name=listed"))["models"]
    assert [one["version"] for one in listed] == list(range(101, 0, -1))
    ok(api.post("/explain", json={"model": "m", "rows": ROWS[:1]}))  # loads what it needs
    with ExitStack() as callers:
        for _ in range(5):
            callers.enter_context(connect(tight, refit))
        assert eventually(refits_that_ended) == [429]
        assert "analyses" in problem(analysis(), 429)
        assert "analyses" in problem(api.get("/datasets?limit=10000"), 429)
        assert "analyses" in problem(api.get("/models?limit=10000"), 429)
        assert len(ok(api.get("/models"))["models"]) == 100
        assert len(predict(api, "m", ROWS * 10)["predictions"]) == 1000
        ok(api.post("/explain", json={"model": "m", "rows": ROWS[:1]}))
    eventually(lambda: len(refits_that_ended()) == 5, 20)  # left alone, they would take minutes
    assert refits_that_ended() == [429] + [499] * 4
    ok(analysis())


def test_a_small_file_that_unpacks_past_the_memory_is_refused_before_it_is_spent(tight):
    table = io.BytesIO()
    zeros = pl.zeros(3_000_000, pl.Float64, eager=True)
    pl.DataFrame({f"x{at}": zeros for at in range(100)}).write_parquet(table)
    assert "memory" in problem(tight.api.post("/datasets", files={"file": table.getvalue()}), 413)
    ok(tight.api.post("/datasets", files={"file": gzip.compress(as_csv(ROWS))}), 201)
    if (status := Path(f"/proc/{tight.process.pid}/status")).exists():
        peak_kilobytes = int(status.read_text().partition("VmHWM:")[2].split()[0])
        assert peak_kilobytes * 1024 < tight.settings["memory_bytes"]


def test_an_export_that_races_a_delete_is_whole_or_a_404(api, model):
    content = api.get(f"/models/{model}/export").content
    with ThreadPoolExecutor(4) as pool:
        for _ in range(15):
            route = "/models/" + ok(api.post("/models/import", files={"file": content}), 201)["id"]
            exports = [pool.submit(api.get, f"{route}/export") for _ in range(3)]
            assert api.delete(route).status_code == 204
            for export in (one.result() for one in exports):
                assert export.status_code == 404 or export.content == content


def test_a_round_without_weights_does_not_read_the_table(server, api):
    model = train(api, rows=churn_rows(77, seed=77), algorithm="adaboost")
    (server.data_dir / "datasets" / f"{model['dataset']}.table").write_bytes(b"damaged")
    empty = ok(api.get(f"/models/{model['id']}/rounds/1?limit=0"))
    assert (empty["total_rows"], empty["weights"], empty["reason"]) == (77, [], None)
    assert "damaged" in ok(api.get(f"/models/{model['id']}/rounds/1?limit=1"))["reason"]
