"""The OpenAPI document tells the truth.

FUZZ_EXAMPLES=300 pytest tests/service/test_openapi.py makes the long run.
"""

import os
import subprocess
import sys

import pytest

from tests.service.helpers import ok


@pytest.fixture(scope="module")
def fresh(start_server):
    return start_server(max_job_seconds=5)


def run_example(api, path, method, operation):
    examples = {
        parameter["name"]: next(iter(parameter["examples"].values()))["value"]
        for parameter in operation.get("parameters", [])
        if "examples" in parameter
    }
    query = {name: value for name, value in examples.items() if f"{{{name}}}" not in path}
    content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    body = content.get("example")
    return api.request(method, path.format(**examples), params=query, json=body)


def test_the_examples_run_as_they_stand(fresh):
    paths = ok(fresh.api.get("/openapi.json"))["paths"]
    operations = [(path, *pair) for path, methods in paths.items() for pair in methods.items()]
    # These need a file, an id or a running job, which no example can bring.
    others = ("/models/import", "/datasets/{", "/models/{ref}/cancel")
    runnable = [one for one in operations if not one[0].startswith(others)]
    deletions = [one for one in reversed(runnable) if one[1] == "delete"]
    for operation in [one for one in runnable if one not in deletions] + deletions:
        response = run_example(fresh.api, *operation)
        assert response.is_success, (operation[:2], response.text)


def test_schemathesis_finds_no_500_and_no_reply_outside_the_document(fresh, tmp_path):
    document = ok(fresh.api.get("/openapi.json"))
    ok(run_example(fresh.api, "/train", "post", document["paths"]["/train"]["post"]), 201)
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{fresh.url}/openapi.json"]
    command += ["--checks", f"{checks},response_schema_conformance", "--seed", "0"]
    command += ["--max-examples", os.environ.get("FUZZ_EXAMPLES", "5")]
    command += ["--suppress-health-check", "all"]
    if "FUZZ_EXAMPLES" not in os.environ:
        command += ["--phases", "examples,fuzzing"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "unexpected error" not in fresh.log()
