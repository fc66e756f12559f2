"""The one way from rows to predictions, behind JSON, files and tensors.

call = await predictor.start("churn@production", options)
for prediction in predictor.predict(call, rows):           # in a thread, a batch at a time
prediction = await predictor.predict_small(call, rows)     # or on the event loop
prediction, outcomes = predictor.predict_together(call, many)  # or many such requests at once
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import BaseModel, Field

from app.errors import InputError
from app.failures import log_unexpected
from app.registry.records import AliasOptions, Threshold
from app.resources.scheduler import checkpoint, reserve
from app.serving.batching import MicroBatcher, Outcome, score_batch
from app.serving.inputs import JsonRows, Rows
from app.serving.loaded_model import LoadedModel
from app.tables import Table
from ensembles.arrays import Array, Floats, Ints
from ensembles.model.conformal import list_sets
from ensembles.model.pipeline import choose_classes

_LOGGED_CELL_BYTES = 80  # as Python objects and as JSON; an entry itself takes about six more
_NO_CELLS = JsonRows([], None)


class PredictOptions(BaseModel):
    allow_missing: bool = Field(False, description="Take absent columns as missing values.")
    rounds: Annotated[int, Field(ge=1, strict=True)] | None = Field(
        None, description="Use only the first so many rounds."
    )
    threshold: Threshold | None = Field(
        None, description="Of two classes, predict the positive class from this probability up."
    )
    coverage: Annotated[float, Field(gt=0, lt=1, strict=True)] | None = Field(
        None,
        description="Add an interval, or a set of classes, for each row. They hold the truth for "
        "this share of rows, such as 0.9.",
    )


@dataclass(slots=True, eq=False)
class Call:
    """One request to a model. `n_rows` and `warnings` are complete once every row is scored."""

    ref: str  # as the caller gave it, so it names the alias if there was one
    loaded: LoadedModel
    options: PredictOptions
    threshold: float | None
    alias: AliasOptions | None = None  # if the alias has a shadow or a log
    n_rows: int = 0
    warnings: list[str] = field(default_factory=list)
    observed: Any = None  # what monitoring holds until the call is complete

    def decision(self) -> dict[str, Any]:
        """What an answer says of the threshold that decided it, if one did."""
        if self.threshold is None:
            return {}
        return {"threshold": self.threshold, "positive_class": self.loaded.schema.positive_class}

    def fields(self) -> dict[str, Any]:
        """The fields of a JSON answer that are not by row."""
        loaded = self.loaded
        fields = {"model_id": loaded.id, "classes": loaded.schema.classes, **self.decision()}
        fields["warnings"] = self.warnings
        return fields


class Prediction(NamedTuple):
    """A batch of a call's rows: as sent, as features' values, as the matrix, and as outputs."""

    call: Call
    cells: JsonRows | Table
    values: Floats
    X: Floats
    outputs: Floats  # [row, class], or [row, 1] for regression

    def class_indices(self) -> Ints:
        """Each row's predicted class, as a place in the model's classes."""
        call = self.call
        return choose_classes(self.outputs, call.loaded.schema.positive_index, call.threshold)

    def labels(self) -> list[Any]:
        """The predicted class or value of each row."""
        if classes := self.call.loaded.schema.classes:
            return [classes[index] for index in self.class_indices().tolist()]
        values: list[float] = self.outputs[:, 0].tolist()
        return values

    def intervals_or_sets(self) -> Array | None:
        """If the call asks for a coverage: intervals [row, 2], or sets as a mask [row, class]."""
        call = self.call
        if (coverage := call.options.coverage) is None:
            return None
        return call.loaded.pipeline.intervals_or_sets(
            self.X, self.outputs, coverage, call.threshold
        )

    def fields(self) -> dict[str, Any]:
        """The fields of a JSON answer that have an item for each row, or else are None."""
        classes = self.call.loaded.schema.classes
        fields = {"predictions": self.labels(), "probabilities": self.outputs if classes else None}
        if (covering := self.intervals_or_sets()) is None:
            return fields
        if classes:
            return fields | {"sets": list_sets(covering, self.outputs, classes)}
        return fields | {"intervals": covering}


class Observer(Protocol):
    """Called on the event loop or in any thread, so it must be quick and thread-safe.

    An observer that raises is logged, and never fails the prediction.
    """

    def on_batch(self, prediction: Prediction) -> None:
        """A batch is scored. A later batch of the call may still be refused."""

    def on_complete(self, call: Call) -> None:
        """Every row of the call is scored."""


class ModelSource(Protocol):
    async def get(self, ref: str) -> tuple[LoadedModel, float | None]:
        """The model, and the threshold of the alias that led to it."""

    def alias_options(self, ref: str) -> AliasOptions | None:
        """The shadow and the log of the alias that `get` has just followed."""


class Predictor:
    def __init__(
        self,
        models: ModelSource,
        observers: Sequence[Observer] = (),
        on_quick_call: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_quick_call` is told of each prediction on the event loop."""
        self._on_quick_call = on_quick_call
        self.observers = list(observers)
        self._models = models
        self._batcher = MicroBatcher()

    async def start(self, ref: str, options: PredictOptions) -> Call:
        """Find the model and check the options."""
        return self.start_loaded(ref, options, *await self._models.get(ref))

    def start_loaded(
        self, ref: str, options: PredictOptions, loaded: LoadedModel, threshold: float | None
    ) -> Call:
        """The threshold is the caller's, else the alias's `threshold`, else the model's own."""
        if options.threshold is not None:
            threshold = options.threshold
        elif threshold is None:
            threshold = loaded.pipeline.threshold
        check_options(loaded, options.rounds, threshold)
        if options.coverage is not None:
            loaded.pipeline.check_coverage(options.coverage, options.rounds)
        return Call(ref, loaded, options, threshold, self._models.alias_options(ref))

    async def predict_small(self, call: Call, rows: JsonRows) -> Prediction:
        """On the event loop, in one model call with the other requests of the same iteration."""
        options = call.options
        values, X, outputs, call.warnings = await self._batcher.predict(
            call.loaded.pipeline, rows, options.allow_missing, options.rounds
        )
        prediction = Prediction(call, rows, values, X, outputs)
        self._observe_whole(prediction)
        return prediction

    def predict_together(
        self, call: Call, requests: list[JsonRows]
    ) -> tuple[Prediction, list[Outcome]]:
        """On the event loop, for small requests that differ only in their rows.

        The prediction has no cells. Pass it to `observe_together` once the answers are sent.
        """
        options = call.options
        values, X, outputs, outcomes = score_batch(
            call.loaded.pipeline,
            [(rows, options.allow_missing) for rows in requests],
            options.rounds,
        )
        return Prediction(call, _NO_CELLS, values, X, outputs), outcomes

    def observe_together(
        self, whole: Prediction, requests: list[JsonRows], outcomes: list[Outcome]
    ) -> None:
        """Observers see the requests as one call, unless an alias needs their cells."""
        call, _, values, X, outputs = whole
        if call.alias is None:
            self._observe_whole(whole)
            return
        for rows, outcome in zip(requests, outcomes, strict=True):
            if not isinstance(outcome, Exception):
                own = outcome[0]
                self._observe_whole(Prediction(call, rows, values[own], X[own], outputs[own]))

    def predict(self, call: Call, rows: Rows, observed: bool = True) -> Iterator[Prediction]:
        """At least one batch, each of bounded size. Call it off the event loop."""
        loaded, options = call.loaded, call.options
        for cells, (values, X) in rows.batches(loaded, options.allow_missing, call.warnings):
            checkpoint()
            outputs = loaded.pipeline.predict(X, options.rounds)
            prediction = Prediction(call, cells, values, X, outputs)
            call.n_rows += len(X)
            if observed:
                if call.alias and call.alias.log:  # an observer may not refuse the call
                    reserve("log", _LOGGED_CELL_BYTES * (values.size + outputs.size + 6 * len(X)))
                self._notify("on_batch", prediction)
            yield prediction
        if observed:
            self._notify("on_complete", call)

    def _observe_whole(self, prediction: Prediction) -> None:
        self._on_quick_call()
        prediction.call.n_rows = len(prediction.X)
        self._notify("on_batch", prediction)
        self._notify("on_complete", prediction.call)

    def _notify(self, event: str, subject: Prediction | Call) -> None:
        for observer in self.observers:
            try:
                getattr(observer, event)(subject)
            except Exception as error:
                log_unexpected(error)


def check_options(loaded: LoadedModel, rounds: int | None, threshold: float | None) -> None:
    if rounds is not None and rounds > loaded.model.n_rounds:
        raise InputError(
            f"rounds is {rounds}, but the model has {loaded.model.n_rounds}; ask for no more."
        )
    if threshold is not None and loaded.model.n_classes != 2:
        raise InputError("threshold applies only to a model of two classes; leave it out.")
