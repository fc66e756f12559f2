"""The peer of /predict: a plain async FastAPI route over ONNX Runtime, on forest.onnx."""

from typing import Any

import numpy as np
import onnxruntime
from fastapi import FastAPI
from pydantic import BaseModel

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession("forest.onnx", options)
app = FastAPI()


class Rows(BaseModel):
    rows: list[list[float]]


class Answer(BaseModel):
    predictions: list[int]
    probabilities: list[list[float]]


@app.post("/predict", response_model=Answer)
async def predict(body: Rows) -> Any:
    labels, probabilities = session.run(None, {"X": np.array(body.rows, np.float32)})
    return {"predictions": labels.tolist(), "probabilities": probabilities.tolist()}
