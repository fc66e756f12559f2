"""Small requests that arrive in one iteration of the event loop are encoded and scored together.

Each of the two steps has a fixed cost as large as that of several rows. Nobody waits for a batch
to fill, and a request's answer, warnings and errors never depend on its batch.
"""

import asyncio
from typing import Any, TypeAlias

import numpy as np

from app.serving.inputs import JsonRows
from ensembles.arrays import Floats
from ensembles.model.pipeline import Pipeline

# The features' values, the matrix, the outputs and the warnings.
Result: TypeAlias = tuple[Floats, Floats, Floats, list[str]]
# The rows, whether columns may be absent, and the answer.
_Request: TypeAlias = tuple[JsonRows, bool, "asyncio.Future[Result]"]


class MicroBatcher:
    """For use on the event loop only."""

    def __init__(self) -> None:
        self._open: dict[tuple[Pipeline, int | None], list[_Request]] = {}

    def predict(
        self, pipeline: Pipeline, rows: JsonRows, allow_missing: bool, rounds: int | None
    ) -> "asyncio.Future[Result]":
        loop = asyncio.get_running_loop()
        batch = self._open.setdefault((pipeline, rounds), [])
        if not batch:
            loop.call_soon(self._answer, pipeline, rounds)
        answer: asyncio.Future[Result] = loop.create_future()
        batch.append((rows, allow_missing, answer))
        return answer

    def _answer(self, pipeline: Pipeline, rounds: int | None) -> None:
        batch = [one for one in self._open.pop((pipeline, rounds)) if not one[2].done()]
        try:
            if len(batch) < 2 or not _answer_together(pipeline, rounds, batch):
                _answer_encoded_apart(pipeline, rounds, batch)
        except Exception as error:
            for *_, answer in batch:
                if not answer.done():
                    answer.set_exception(error)


def _answer_together(pipeline: Pipeline, rounds: int | None, batch: list[_Request]) -> bool:
    """False if a request sets its own notation, or may get a warning or an error."""
    if any(rows.options.decimal or rows.options.date_order for rows, _, _ in batch):
        return False
    requests: list[Any] = [(rows.rows, rows.columns) for rows, _, _ in batch]
    try:
        if (values := pipeline.schema.encode_together(requests)) is None:
            return False
        X = pipeline.preprocessor.transform(values)
    except Exception:  # it is raised again, for the request that caused it
        return False
    outputs, start = pipeline.predict(X, rounds), 0
    for rows, _, answer in batch:
        own = slice(start, start := start + len(rows.rows))
        answer.set_result((values[own], X[own], outputs[own], []))
    return True


def _answer_encoded_apart(pipeline: Pipeline, rounds: int | None, batch: list[_Request]) -> None:
    readable = []
    for rows, allow_missing, answer in batch:
        try:
            readable.append((answer, *rows.encode(pipeline.preprocessor, allow_missing)))
        except Exception as error:
            answer.set_exception(error)
    if not readable:
        return
    matrices = [encoded.X for _, encoded, _ in readable]
    joined = np.concatenate(matrices) if len(matrices) > 1 else matrices[0]
    outputs, start = pipeline.predict(joined, rounds), 0
    for answer, (values, X), warnings in readable:
        answer.set_result((values, X, outputs[start : (start := start + len(X))], warnings))
