"""Who is served, and what is logged and counted, with one worker and with two."""

import json

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.api.access import Access
from app.errors import ForbiddenError
from app.settings import Settings
from tests.servers import eventually
from tests.service.helpers import body, churn_rows, ok, problem, train

WRITE, READ = "write-secret-1", "read-secret-2"


@pytest.fixture(scope="module")
def guarded(start_server):
    server = start_server(api_keys=f"{WRITE}, spare", read_keys=READ, workers=2)
    train(server.api, name="kept")
    eventually(lambda: server.log().count("Application startup complete") == 2)
    return server


def call(server, method, path, key=None, headers=(), **options):
    """On a new connection, which either worker may take."""
    headers = dict(headers) | ({"Authorization": f"Bearer {key}"} if key else {})
    with httpx.Client(verify=False, trust_env=False, timeout=120) as client:
        return client.request(method, server.url + path, headers=headers, **options)


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"X-Forwarded-For": "127.0.0.1"},
    ],
)
def test_with_no_key_other_sites_are_refused(api, headers):
    assert "STUMPERY_API_KEYS" in problem(api.get("/models", headers=headers), 403)
    problem(api.post("/predict", json={}, headers=headers), 403)


def test_with_no_key_its_own_pages_are_served(server):
    ok(server.api.get("/models", headers={"Origin": server.url, "Sec-Fetch-Site": "same-origin"}))
    ok(server.api.get("/models", headers={"Host": "localhost:8000"}))
    ok(server.api.get("/models", headers={"Host": "[::1]:8000"}))
    assert server.api.get("/docs", headers={"Sec-Fetch-Site": "cross-site"}).is_success


def test_with_no_key_another_machine_is_refused():
    scope = {"method": "GET", "client": ("192.0.2.1", 5000)}
    with pytest.raises(ForbiddenError):
        Access(Settings(api_keys=[], read_keys=[])).check(scope, "/models", {b"host": b"localhost"})


def test_only_probes_and_pages_need_no_key(guarded):
    for path in ("/health", "/docs", "/static-offline-docs/swagger-ui.css"):
        assert call(guarded, "GET", path).is_success
    assert call(guarded, "GET", "/ready").status_code in (200, 503)
    for path, operations in ok(call(guarded, "GET", "/openapi.json"))["paths"].items():
        for method in operations if path not in ("/health", "/ready") else ():
            response = call(guarded, method, path)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    problem(call(guarded, "GET", "/models", WRITE[:-1]), 401)
    ok(call(guarded, "GET", "/models", "spare", {"Host": "models.example.test"}))


def test_a_read_key_reads_and_predicts_only(guarded):
    ok(call(guarded, "GET", "/models/kept/rounds", READ))
    ok(call(guarded, "POST", "/predict", READ, json={"model": "kept", "rows": churn_rows(1)}))
    for method, path in [
        ("POST", "/train"),
        ("POST", "/models/import"),
        ("POST", "/models/kept/cancel"),
        ("DELETE", "/models/kept@1"),
        ("PUT", "/aliases/kept/production"),
    ]:
        problem(call(guarded, method, path, READ), 403)


def test_every_worker_sees_a_promotion_at_once_and_all_are_counted(guarded):
    def counted():
        families = text_string_to_metric_families(call(guarded, "GET", "/metrics", READ).text)
        labels = {"method": "POST", "route": "/predict", "status": "200"}
        samples = (sample for family in families for sample in family.samples)
        return sum(sample.value for sample in samples if sample.labels == labels)

    ids = [train(guarded.api, name="moving")["id"] for _ in range(2)]
    asked = {"model": "moving@live", "rows": churn_rows(1)}
    before = counted()
    for turn in range(10):
        ok(call(guarded, "PUT", "/aliases/moving/live", WRITE, json={"version": turn % 2 + 1}))
        for _ in range(6):
            assert (
                ok(call(guarded, "POST", "/predict", READ, json=asked))["model_id"] == ids[turn % 2]
            )
    eventually(lambda: counted() == before + 60)


def test_logs_are_json_with_request_ids_and_no_rows_or_keys(guarded):
    rows = [row | {"plan": f"private-{row['plan']}"} for row in churn_rows()]
    train(guarded.api, rows=rows)
    problem(guarded.api.post("/train", json=body(rows=rows, column_types={"plan": "number"})), 422)
    asked = {"model": "kept", "rows": rows[:1]}
    response = guarded.api.post("/predict", json=asked, headers={"X-Request-ID": "trace-7"})
    assert response.headers["x-request-id"] == "trace-7"
    eventually(lambda: "trace-7" in guarded.log())
    lines = [json.loads(line) for line in guarded.log().splitlines()]
    [line] = [line for line in lines if line.get("request_id") == "trace-7"]
    assert (line["path"], line["status"]) == ("/predict", 200)
    assert not any(secret in guarded.log() for secret in ("private-", WRITE, READ))
