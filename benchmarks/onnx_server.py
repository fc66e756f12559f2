"""The peer of /predict: a plain route with orjson over ONNX Runtime, on forest.onnx.

It validates nothing and bypasses FastAPI's dependencies, which would only slow it.
"""

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("forest.onnx", options)
app = FastAPI()


async def predict(request: Request) -> Response:
    rows = np.array(orjson.loads(await request.body())["rows"], np.float32)
    labels, probabilities = session.run(None, {"X": rows})
    answer = {"predictions": labels, "probabilities": probabilities}
    body = orjson.dumps(answer, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")


app.add_route("/predict", predict, methods=["POST"])
