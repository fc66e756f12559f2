"""The Open Inference Protocol, through other people's clients."""

import json
import os
import subprocess

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.service.helpers import churn_rows, ok, predict, train

ROWS = churn_rows(300, seed=5)
MATRIX = np.array([[row["months"], row["charge"]] for row in ROWS])

KSERVE_CALL = """
import asyncio, json, sys
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig

async def main(url, matrix):
    client = InferenceRESTClient(RESTConfig(protocol="v2"))
    assert await client.is_server_live(url) and await client.is_server_ready(url)
    assert await client.is_model_ready(url, "numbers")
    answers = []
    for binary in (False, True):
        tensor = InferInput("input-0", list(matrix.shape), "FP64")
        tensor.set_data_from_numpy(matrix, binary_data=binary)
        reply = await client.infer(url, InferRequest("numbers", [tensor]), model_name="numbers")
        answers.append({output.name: output.as_numpy().tolist() for output in reply.outputs})
    print(json.dumps(answers))

asyncio.run(main(sys.argv[1], np.array(json.load(sys.stdin))))
"""


@pytest.fixture(scope="module")
def client(server):
    train(server.api, name="mixed")
    train(server.api, name="numbers", ignore=["plan"])
    with triton.InferenceServerClient(f"127.0.0.1:{server.port}") as client:
        yield client


def tensor(name, array, binary=True):
    made = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, binary_data=binary)


def labels(result):
    values = result.as_numpy("predict").tolist()
    return [value.decode() if isinstance(value, bytes) else value for value in values]


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("mixed") and client.is_model_ready("mixed", "1")
    assert not client.is_model_ready("mixed", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("mixed")
    inputs = {one["name"]: one["datatype"] for one in metadata["inputs"]}
    assert inputs == {"months": "FP64", "charge": "FP64", "plan": "BYTES"}
    assert metadata["outputs"][1] == {"name": "predict_proba", "datatype": "FP64", "shape": [-1, 2]}


@pytest.mark.parametrize("binary", [True, False])
def test_a_matrix_with_missing_values_gets_the_answer_of_predict(api, client, binary):
    matrix, rows = MATRIX.copy(), MATRIX.tolist()
    matrix[0, 0], rows[0][0] = np.nan, None
    outputs = [triton.InferRequestedOutput(name, binary) for name in ("predict", "predict_proba")]
    result = client.infer(
        "numbers", [tensor("any", matrix, binary)], outputs=outputs, request_id="7"
    )
    expected = predict(api, "numbers", rows)
    assert labels(result) == expected["predictions"]
    assert result.as_numpy("predict_proba").tolist() == expected["probabilities"]
    assert result.get_response()["id"] == "7"


@pytest.mark.parametrize("binary", [True, False])
def test_a_tensor_per_column_gets_the_answer_of_predict(api, client, binary):
    inputs = [
        tensor("plan", np.array([[row["plan"]] for row in ROWS], object), binary),
        tensor("months", MATRIX[:, 0].astype(np.int32), not binary),
        tensor("charge", MATRIX[:, 1].copy(), binary),
    ]
    result, expected = client.infer("mixed", inputs, "1"), predict(api, "mixed", ROWS)
    assert labels(result) == expected["predictions"]
    assert result.as_numpy("predict_proba").tolist() == expected["probabilities"]


@pytest.mark.parametrize("label", [int, bool, lambda leaves: leaves + 0.5])
def test_labels_and_numbers_keep_their_type(api, client, label):
    rows = [row | {"churn": label(row["churn"] == "yes")} for row in ROWS]
    model = train(api, rows=rows, ignore=["plan"])["id"]
    got = labels(client.infer(model, [tensor("x", MATRIX)]))
    assert json.dumps(got) == json.dumps(predict(api, model, ROWS)["predictions"])


def test_errors_have_the_protocols_shape(api, client):
    with pytest.raises(InferenceServerException, match="has 2 features"):
        client.infer("numbers", [tensor("x", np.zeros((2, 3)))])
    with pytest.raises(InferenceServerException, match="no model"):
        client.infer("nobody", [tensor("x", MATRIX)])
    short = {"name": "x", "shape": [2**39, 2], "datatype": "FP64", "data": [1]}
    assert ok(api.post("/v2/models/numbers/infer", json={"inputs": [short]}), 400).keys() == {
        "error"
    }
    lying = {"Inference-Header-Content-Length": "99"}
    assert ok(api.post("/v2/models/numbers/infer", content=b"{}", headers=lying), 400)["error"]


@pytest.mark.skipif(
    "KSERVE_PYTHON" not in os.environ,
    reason="set KSERVE_PYTHON to a Python that has kserve, whose pins clash with ours",
)
def test_kserves_client_gets_the_answer_of_predict(server, client):
    command = [os.environ["KSERVE_PYTHON"], "-c", KSERVE_CALL, server.url]
    run = subprocess.run(command, input=json.dumps(MATRIX.tolist()), capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    expected = predict(server.api, "numbers", ROWS)
    answer = {"predict": expected["predictions"], "predict_proba": expected["probabilities"]}
    assert json.loads(run.stdout.splitlines()[-1]) == [answer, answer]
