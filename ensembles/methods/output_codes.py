"""Error-correcting output codes (Dietterich and Bakiri 1995)."""

import math
from dataclasses import field, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import Array, Floats
from ensembles.data import Data
from ensembles.errors import ParameterError, TrainingError
from ensembles.methods.adaboost import AdaBoostClassification
from ensembles.methods.base import Classification, Method, to_history
from ensembles.methods.shared import code_matrices
from ensembles.methods.shared.members import error_of, fit_member, record_round, resolve_member
from ensembles.methods.shared.training_scores import error_and_margin
from ensembles.model.additive import Additive
from ensembles.model.base import Model
from ensembles.model.output_codes import IGNORED, Decoding, OutputCodeModel
from ensembles.run import Run

EXHAUSTIVE_BY_DEFAULT = 7  # classes
MAX_EXHAUSTIVE = 11  # classes
MAX_COLUMNS = 5_000

Bits = list[list[Annotated[int, Field(ge=0, le=1)]]]


class OutputCodes(Classification):
    estimator: Annotated[
        Method | None, Field(description="The binary learner of each column; AdaBoost by default.")
    ] = field(default=None, kw_only=False)
    code: Annotated[
        Literal["exhaustive", "random", "one_vs_rest", "one_vs_one"] | Bits | None,
        Field(
            description="A kind of code, or a 0/1 matrix with a row for each class in order. "
            "By default exhaustive up to 7 classes, else random."
        ),
    ] = None
    n_columns: Annotated[
        int | None,
        Field(ge=1, description="The length of a random code; by default 10 log2 of the classes."),
    ] = None
    decoding: Annotated[
        Decoding,
        Field(description="Find the nearest codeword by the members' probabilities or their bits."),
    ] = "probability"

    def resolve(self, data: Data) -> Self:
        n_classes, code, n_columns = data.n_classes, self.code, self.n_columns
        if code is None:
            small = n_classes <= EXHAUSTIVE_BY_DEFAULT and n_columns is None
            code = "exhaustive" if small else "random"
        if code == "random" and n_columns is None:
            n_columns = min(
                math.ceil(10 * math.log2(n_classes)), code_matrices.max_columns(n_classes)
            )
        learner = resolve_member(self._learner(data), data.relabel(data.y % 2, 2), "estimator")
        method = replace(super().resolve(data), code=code, n_columns=n_columns, estimator=learner)
        method._check_code(n_classes)
        return method

    def train(self, data: Data, run: Run) -> OutputCodeModel:
        data = self.with_class_weights(data)
        code = self._code(data.n_classes)
        model = OutputCodeModel(
            n_features=data.n_features,
            n_classes=data.n_classes,
            code=code,
            decoding=self.decoding,
            members=(),
        )
        distances = np.zeros((data.n_classes, data.n_rows))
        rounds, failures = [], []
        results = run.map(_fit_column, (self._learner(data), data), list(code.T))
        for column, (member, predictions, error, failure) in enumerate(results):
            model.members += (member,)
            failures.append(failure)
            distances += model.distances(predictions, column)
            errors = {
                "error": error,
                "train_error": error_and_margin(-distances, data, data.weight).error,
            }
            rounds.append(record_round(run, (column + 1) / model.n_rounds, **errors))
        if all(failures):
            raise TrainingError(f"No column of the code could be learned. {failures[0]}")
        model.history = to_history(rounds)
        model.fitted = model.probabilities(distances, model.n_rounds)
        return model

    def _learner(self, data: Data) -> Method:
        if self.estimator is not None:
            return self.estimator
        # Separating half of many classes from the rest needs trees as deep as the multiclass
        # problem does. The many columns make up for fewer rounds in each.
        rounds = max(50, 400 // data.n_classes)
        boost = AdaBoostClassification(n_estimators=rounds, random_state=self.random_state)
        return boost.resolve(data)

    def _check_code(self, n_classes: int) -> None:
        if self.n_columns is not None and self.code != "random":
            raise ParameterError('n_columns applies to code "random" alone; leave one of them out.')
        if self.code == "exhaustive" and n_classes > MAX_EXHAUSTIVE:
            raise ParameterError(
                f'code "exhaustive" takes at most {MAX_EXHAUSTIVE} classes and there are '
                f'{n_classes}; use code "random".'
            )
        length = self.n_columns
        if isinstance(self.code, list):
            length = code_matrices.own_code(self.code, n_classes).shape[1]
        elif self.code == "one_vs_one":
            length = math.comb(n_classes, 2)
        fewest = code_matrices.min_columns(n_classes)
        most = min(code_matrices.max_columns(n_classes), MAX_COLUMNS)
        if length is not None and not fewest <= length <= most:
            name = "code" if self.n_columns is None else "n_columns"
            raise ParameterError(
                f"{name} asks for {length} columns, and a code for {n_classes} classes has "
                f"{fewest} to {most}; change {name}."
            )

    def _code(self, n_classes: int) -> Array:
        if isinstance(self.code, list):
            return code_matrices.own_code(self.code, n_classes)
        if self.n_columns is not None:
            return code_matrices.random_code(n_classes, self.n_columns, self.random_state)
        if self.code == "one_vs_rest":
            return code_matrices.one_vs_rest(n_classes)
        return (
            code_matrices.one_vs_one if self.code == "one_vs_one" else code_matrices.exhaustive
        )(n_classes)


def _fit_column(
    shared: tuple[Method, Data], bits: Array, run: Run
) -> tuple[Model, Floats, float, str | None]:
    """A column's member, its predictions for all rows, its error, and why it failed, if it did."""
    learner, data = shared
    labels = bits[data.y].astype(np.int64)
    rows = np.flatnonzero(labels != IGNORED)
    try:
        if not len(rows):
            raise TrainingError("Its classes have no rows.")
        binary = (data if len(rows) == data.n_rows else data.take(rows)).relabel(labels[rows], 2)
        member, predictions = fit_member(binary, learner, run)
    except TrainingError as failure:
        # The other columns make up for one that abstains.
        member = Additive.constant(data.n_features, 2, np.zeros(2))
        return member, member.predict(data.X), 0.5, str(failure)
    error = error_of(predictions, binary)
    if len(rows) < data.n_rows:
        predictions = member.predict(data.X, None, run.n_threads)
    return member, predictions, error, None
