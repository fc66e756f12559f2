"""Small requests that arrive in one iteration of the event loop are encoded and scored together.

Each of the two steps has a fixed cost as large as that of several rows. Nobody waits for a batch
to fill, and a request's answer, warnings and errors never depend on its batch.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple, TypeAlias

import numpy as np

from app.serving.inputs import Encoded, JsonRows
from ensembles.arrays import Floats
from ensembles.model.pipeline import Pipeline
from ensembles.transforms.preprocessor import Preprocessor

# A request's rows, and whether columns may be absent.
SmallRequest: TypeAlias = tuple[JsonRows, bool]
# A request's place among the rows of its batch and its warnings, or else its error.
Outcome: TypeAlias = tuple[slice, list[str]] | Exception
# The features' values, the matrix, the outputs and the warnings.
Result: TypeAlias = tuple[Floats, Floats, Floats, list[str]]


class ScoredBatch(NamedTuple):
    """The rows of those requests that could be read, and an outcome for every request."""

    values: Floats
    X: Floats
    outputs: Floats
    outcomes: list[Outcome]


def score_batch(
    pipeline: Pipeline, requests: Sequence[SmallRequest], rounds: int | None
) -> ScoredBatch:
    preprocessor = pipeline.preprocessor
    together = _encode_together(preprocessor, requests) if len(requests) > 1 else None
    (values, X), outcomes = together or _encode_apart(preprocessor, requests)
    return ScoredBatch(values, X, pipeline.predict(X, rounds), outcomes)


class MicroBatcher:
    """For use on the event loop only."""

    def __init__(self) -> None:
        self._open: dict[
            tuple[Pipeline, int | None], dict[asyncio.Future[Result], SmallRequest]
        ] = {}

    def predict(
        self, pipeline: Pipeline, rows: JsonRows, allow_missing: bool, rounds: int | None
    ) -> "asyncio.Future[Result]":
        loop = asyncio.get_running_loop()
        batch = self._open.setdefault((pipeline, rounds), {})
        if not batch:
            loop.call_soon(self._answer, pipeline, rounds)
        answer: asyncio.Future[Result] = loop.create_future()
        batch[answer] = rows, allow_missing
        return answer

    def _answer(self, pipeline: Pipeline, rounds: int | None) -> None:
        batch = self._open.pop((pipeline, rounds))
        answers = [answer for answer in batch if not answer.done()]
        try:
            values, X, outputs, outcomes = score_batch(
                pipeline, [batch[answer] for answer in answers], rounds
            )
        except Exception as error:
            outcomes = [error] * len(answers)
        for answer, outcome in zip(answers, outcomes, strict=True):
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                own, warnings = outcome
                answer.set_result((values[own], X[own], outputs[own], warnings))


def _encode_together(
    preprocessor: Preprocessor, requests: Sequence[SmallRequest]
) -> tuple[Encoded, list[Outcome]] | None:
    """None if a request sets its own notation, or may get a warning or an error."""
    pairs, start = [], 0
    outcomes: list[Outcome] = []
    for rows, _ in requests:
        if rows.options.decimal or rows.options.date_order:
            return None
        pairs.append((parsed := rows.parsed, rows.columns))
        outcomes.append((slice(start, start := start + len(parsed)), []))
    with suppress(Exception):  # it is raised again, for the request that caused it
        if (values := preprocessor.schema.encode_together(pairs)) is not None:
            return Encoded(values, preprocessor.transform(values)), outcomes
    return None


def _encode_apart(
    preprocessor: Preprocessor, requests: Sequence[SmallRequest]
) -> tuple[Encoded, list[Outcome]]:
    parts, start = [], 0
    outcomes: list[Outcome] = []
    for rows, allow_missing in requests:
        try:
            encoded, warnings = rows.encode(preprocessor, allow_missing)
        except Exception as error:
            outcomes.append(error)
        else:
            parts.append(encoded)
            outcomes.append((slice(start, start := start + len(encoded.X)), warnings))
    if len(parts) == 1:
        return parts[0], outcomes
    if not parts:
        widths = len(preprocessor.schema.features), len(preprocessor.matrix_names)
        return Encoded(*(np.empty((0, width)) for width in widths)), outcomes
    return Encoded(*map(np.concatenate, zip(*parts, strict=True))), outcomes
