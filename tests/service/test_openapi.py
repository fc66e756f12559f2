"""The OpenAPI document tells the truth.

FUZZ_EXAMPLES=300 pytest tests/service/test_openapi.py makes the long run.
"""

import inspect
import io
import os
import shutil
import subprocess
import sys
from enum import Enum
from importlib import import_module
from typing import get_args

import pytest

from tests.service.helpers import as_csv, churn_rows, ok

ROLLBACK = "/aliases/{name}/{alias}/rollback"
# It pins older versions of our dependencies, so it is installed elsewhere.
GENERATOR = shutil.which(os.environ.get("OPENAPI_PYTHON_CLIENT", "openapi-python-client"))


@pytest.fixture(scope="module")
def fresh(start_server):
    return start_server(max_job_seconds=5)


def example_parameters(operation):
    return {
        parameter["name"]: next(iter(parameter["examples"].values()))["value"]
        for parameter in operation.get("parameters", [])
        if "examples" in parameter
    }


def example_body(operation):
    content = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
    return content["examples"]["demo"]["value"] if "examples" in content else content.get("example")


def runnable_operations(api):
    """(path, method, operation), in the document's order but with the deletions last."""
    paths = ok(api.get("/openapi.json"))["paths"]
    operations = [(path, *pair) for path, methods in paths.items() for pair in methods.items()]
    # These need a file, a running job or an earlier move, which no example can bring.
    others = ("/models/import", "/models/{ref}/cancel", ROLLBACK)
    runnable = [one for one in operations if not one[0].startswith(others)]
    deletions = [one for one in runnable if one[1] == "delete"]
    return [one for one in runnable if one not in deletions] + deletions


def run_example(api, path, method, operation):
    examples = example_parameters(operation)
    query = {name: value for name, value in examples.items() if f"{{{name}}}" not in path}
    return api.request(method, path.format(**examples), params=query, json=example_body(operation))


def test_the_examples_run_as_they_stand(fresh):
    for operation in runnable_operations(fresh.api):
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


@pytest.mark.skipif(not GENERATOR, reason="openapi-python-client is not installed")
def test_a_generated_client_makes_every_call(start_server, tmp_path, monkeypatch):
    server = start_server()
    (tmp_path / "openapi.json").write_bytes(server.api.get("/openapi.json").content)
    (tmp_path / "config.yml").write_text("post_hooks: []")
    command = [GENERATOR, "generate", "--path", "openapi.json", "--config", "config.yml"]
    command += ["--meta", "none", "--output-path", "generated", "--fail-on-warning"]
    subprocess.run(command, cwd=tmp_path, check=True)
    monkeypatch.syspath_prepend(tmp_path)
    models, types = import_module("generated.models"), import_module("generated.types")
    client = import_module("generated").AuthenticatedClient(server.url, "unused")

    def function(name):
        [path] = tmp_path.glob(f"generated/api/*/{name}.py")
        return import_module(f"generated.api.{path.parent.name}.{name}").sync_detailed

    def call(operation, /, **arguments):
        response = function(operation)(client=client, **arguments)
        assert response.status_code < 300, (operation, response.content)
        return response.parsed

    for _, _, operation in runnable_operations(server.api):
        name, arguments = operation["operationId"], example_parameters(operation)
        for parameter in inspect.signature(function(name)).parameters.values():
            kind = (get_args(parameter.annotation) or [parameter.annotation])[0]
            if parameter.name == "body" and example_body(operation):
                arguments["body"] = kind.from_dict(example_body(operation))
            elif parameter.name in arguments and issubclass(kind, Enum):
                arguments[parameter.name] = kind(arguments[parameter.name])
        call(name, **arguments)

    params, rows = models.AdaboostParams(n_estimators=3), churn_rows()
    algorithm = models.TrainRequestAlgorithm.ADABOOST
    typed = models.TrainRequest(target="charge", algorithm=algorithm, params=params, rows=rows)
    first = call("train", body=typed)
    again = call("train", body=models.TrainRequest(from_=first.id, dataset=[first.dataset]))
    assert (again.algorithm, again.params["n_estimators"]) == ("adaboost", 3)
    table = types.File(io.BytesIO(as_csv(rows)), "churn.csv")
    assert call("train", body=models.TrainFilesBody(file=table, target="churn")).classes == [
        "no",
        "yes",
    ]
    exported = types.File(call("export_model", ref=first.id).payload, "model")
    assert call("import_model", body=models.ImportModelBody(file=exported)).version == 3
    alias = {"name": first.name, "alias": "live"}
    for version in (1, 2):
        call("point_alias", **alias, body=models.Promotion(version=version))
    assert call("roll_back_alias", **alias).version == 1
    assert call("get_dataset", dataset_id=first.dataset).n_models == 3
