"""Small requests that arrive in one iteration of the event loop are scored in one call.

A call to a model costs as much as several rows do. Nobody waits for a batch to fill, and a row's
answer never depends on its batch.
"""

import asyncio
from typing import TypeAlias

import numpy as np

from ensembles.arrays import Floats
from ensembles.model.pipeline import Pipeline

_Batch: TypeAlias = list[tuple[Floats, "asyncio.Future[Floats]"]]


class MicroBatcher:
    """For use on the event loop only."""

    def __init__(self) -> None:
        self._open: dict[tuple[Pipeline, int | None], _Batch] = {}

    def predict(
        self, pipeline: Pipeline, X: Floats, rounds: int | None
    ) -> "asyncio.Future[Floats]":
        loop = asyncio.get_running_loop()
        batch = self._open.setdefault((pipeline, rounds), [])
        if not batch:
            loop.call_soon(self._score, pipeline, rounds)
        answer: asyncio.Future[Floats] = loop.create_future()
        batch.append((X, answer))
        return answer

    def _score(self, pipeline: Pipeline, rounds: int | None) -> None:
        batch = [
            (X, answer) for X, answer in self._open.pop((pipeline, rounds)) if not answer.done()
        ]
        if not batch:  # all were cancelled
            return
        try:
            outputs = pipeline.predict(np.concatenate([X for X, _ in batch]), rounds)
        except Exception as error:
            for _, answer in batch:
                answer.set_exception(error)
            return
        start = 0
        for X, answer in batch:
            answer.set_result(outputs[start : start + len(X)])
            start += len(X)
