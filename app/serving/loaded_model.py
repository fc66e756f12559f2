"""A model in memory, with what the service keeps in its file."""

import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, ValidationError

from app.errors import ConflictError
from app.registry.records import DATASET_PATTERN, Name, Recipe, Summary, column_summary
from app.tables import Schema
from ensembles.errors import ModelFileError
from ensembles.methods import params
from ensembles.methods.base import Method
from ensembles.model.base import Model
from ensembles.model.describe import Names
from ensembles.model.pipeline import Pipeline
from ensembles.objective import MEAN, Objective
from ensembles.transforms.preprocessor import Preprocessor

_QUICK_SECONDS = 0.003
_SMALL_SECONDS = 1
_TIMED_ROWS = 4
_CELL_SECONDS = 2e-7  # roughly, to encode a feature or to write a probability
_UNKNOWN = {"algorithm": "imported", "params": {}, "n_rows": 0, "warnings": []}


class Metadata(BaseModel):
    """A pipeline's metadata. A model from outside the service may have little of it."""

    name: Name | None = None
    summary: Summary
    diagnostics: dict[str, Any] = {}


class Origin(BaseModel):
    """A pipeline's provenance, checked against this service's options."""

    dataset: Annotated[str, Field(pattern=f"^{DATASET_PATTERN}$")]
    recipe: Recipe


class _ImportedObjective(BaseModel):
    quantile: Annotated[float, Field(gt=0, lt=1)] | None = None
    power: Annotated[float, Field(ge=1, le=2)] | None = None


class ModelFile(NamedTuple):
    pipeline: Pipeline
    metadata: Metadata
    origin: Origin | None


@dataclass(frozen=True)
class LoadedModel:
    """`row_seconds` is what a row took to score, which tells quick requests from slow ones."""

    id: str
    version: int
    pipeline: Pipeline
    metadata: Metadata
    origin: Origin | None  # None unless a service trained it
    nbytes: int
    row_seconds: float

    @cached_property
    def model(self) -> Model:
        return self.pipeline.model

    @cached_property
    def preprocessor(self) -> Preprocessor:
        return self.pipeline.preprocessor

    @cached_property
    def schema(self) -> Schema:
        return self.pipeline.preprocessor.schema

    @property
    def names(self) -> Names:
        return self.pipeline.names

    def require_origin(self) -> Origin:
        if self.origin is None:
            raise ConflictError(
                "This needs the model's training rows, and the model was fitted outside the "
                "service; train it with POST /train to get them."
            )
        return self.origin

    def method(self) -> Method:
        """The method that made the model, from its reported parameters."""
        summary = self.metadata.summary
        return params.build(summary.algorithm, summary.task, summary.params, summary.classes)

    def objective(self) -> Objective:
        """What the model's predictions aim at, which decides its metrics."""
        summary = self.metadata.summary
        with suppress(ValueError):  # an imported file's parameters are unchecked
            if summary.algorithm != _UNKNOWN["algorithm"]:
                return self.method().objective()
            return Objective(**dict(_ImportedObjective.model_validate(summary.params)))
        return MEAN

    def by_feature(self, by_column: ArrayLike | None) -> dict[str, float] | None:
        """A figure for each matrix column as one for each of the user's, largest first."""
        if by_column is None:
            return None
        totals = self.preprocessor.sum_by_feature(np.array(by_column, np.float64))
        return {self.schema.features[i].name: totals[i] for i in np.argsort(-totals, kind="stable")}

    def scoring_seconds(self, n_rows: int) -> float:
        """An upper estimate, since a row costs less in a large batch than in a small one."""
        return n_rows * (
            self.row_seconds + (self.model.n_features + self.model.n_classes) * _CELL_SECONDS
        )

    def is_quick(self, n_rows: int) -> bool:
        """Whether so many rows can be scored on the event loop without holding others up."""
        return n_rows < self._quick_rows

    @cached_property
    def _quick_rows(self) -> float:
        return _QUICK_SECONDS / self.scoring_seconds(1)

    def is_small(self, n_rows: int) -> bool:
        """Whether so many rows belong in the lane of small requests."""
        return self.scoring_seconds(n_rows) < _SMALL_SECONDS


def load(model_id: str, version: int, content: bytes) -> LoadedModel:
    stored = read_model(content)
    model = stored.pipeline.model
    _warm_up(stored.pipeline)
    seconds = _time_rows(model, 1)
    if seconds < _QUICK_SECONDS:  # most of that may be the call's, and not the row's
        seconds = _time_rows(model, _TIMED_ROWS) / _TIMED_ROWS
    return LoadedModel(model_id, version, *stored, max(model.nbytes, len(content)), seconds)


def read_model(content: bytes) -> ModelFile:
    """A model from untrusted bytes, or a `ModelFileError`."""
    pipeline = Pipeline.from_bytes(content)
    stored, provenance = pipeline.metadata, pipeline.provenance
    try:
        summary = _UNKNOWN | stored.get("summary", {}) | column_summary(pipeline.schema)
        # The catalog stores both as JSON, which cannot hold integers past 64 bits.
        orjson.dumps([summary, provenance and provenance.recipe])
        metadata = Metadata.model_validate(stored | {"summary": summary})
        origin = Origin.model_validate(provenance._asdict()) if provenance else None
    except (ValidationError, TypeError) as error:
        raise ModelFileError(
            "The model file's name, summary or recipe is malformed; export the model again."
        ) from error
    return ModelFile(pipeline, metadata, origin)


def _warm_up(pipeline: Pipeline) -> None:
    """Load the kernels and build the look-ups that would otherwise fall on the event loop."""
    schema = pipeline.schema
    row = {schema.exposure: 1} if schema.exposure else {}
    values, _ = pipeline.schema.encode_rows([row], allow_missing=True)
    X = pipeline.preprocessor.transform(values)
    outputs = pipeline.predict(X)
    if conformal := pipeline.calibration.conformal:
        conformal.predict(X, outputs, float(conformal.coverages[0]))


def _time_rows(model: Model, n_rows: int) -> float:
    X, seconds = np.zeros((n_rows, model.n_features)), []
    for _ in range(3):
        started = time.thread_time()
        model.predict(X)
        seconds.append(time.thread_time() - started)
    return min(seconds)
