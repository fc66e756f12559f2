"""Stacked generalisation (Wolpert 1992).

The final estimator learns only from the members' out-of-fold predictions. The
folds keep groups whole and test on later times, so neither can leak into it.
"""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import Floats, Ints
from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.folds import Fold, folds
from ensembles.methods.base import Classification, Method, to_history
from ensembles.methods.shared.heterogeneous import DEFAULT_MEMBERS, HeterogeneousEnsemble
from ensembles.methods.shared.members import error_of, fit_member, record_round, resolve_member
from ensembles.model.base import Model
from ensembles.model.nodes import MAX_COLUMNS
from ensembles.model.stack import FinalInputs, Stack
from ensembles.objective import MEAN, Objective
from ensembles.run import Run


class _StackMember(NamedTuple):
    """A member trained on every row, with its in-sample and out-of-fold predictions."""

    model: Model
    in_sample: Floats
    out_of_fold: Floats


class Stacking(HeterogeneousEnsemble):
    final_estimator: Annotated[
        Method | None,
        Field(description="Learns from the out-of-fold predictions; linear by default."),
    ] = field(default=None, kw_only=False)
    cv: Annotated[
        int | Callable[[Data], list[Fold]],
        Field(description="The number of folds for those predictions."),
    ] = 5
    passthrough: Annotated[
        bool, Field(description="Whether the final estimator sees the table's columns too.")
    ] = False

    def resolve(self, data: Data) -> Self:
        inputs = self._final_inputs(data)
        if inputs.width > MAX_COLUMNS:
            raise ParameterError(
                f"The final estimator would get {inputs.width} columns and takes {MAX_COLUMNS}; "
                "list fewer estimators."
            )
        blank = _final_data(data, self._tested(self._folds(data)), inputs, [])
        final = resolve_member(self._final(data), blank, "final_estimator")
        return replace(super().resolve(data), final_estimator=final)

    def train(self, data: Data, run: Run) -> Stack:
        data = self.with_class_weights(data)
        names, methods = zip(*self.named_members(data), strict=True)
        cv_folds, inputs = self._folds(data), self._final_inputs(data)
        tested = self._tested(cv_folds)
        members = _fit_members(methods, data, cv_folds, run.stage(0.0, 0.9))
        model = Stack(
            n_features=data.n_features,
            n_classes=data.n_classes,
            names=names,
            members=tuple(member.model for member in members),
            finals=(),
            inputs=inputs,
        )
        shared = self._final(data), data, tested, inputs, [one.out_of_fold for one in members]
        tested_data, rounds = data.take(tested), []
        for count, final in enumerate(run.map(_fit_final, shared, range(1, len(names) + 1)), 1):
            model.finals += (final,)
            fitted = model.combine(data.X, [member.in_sample for member in members[:count]])
            error = error_of(members[count - 1].out_of_fold[tested], tested_data)
            done = 0.9 + 0.1 * count / len(names)
            rounds.append(record_round(run, done, error=error, train_error=error_of(fitted, data)))
        model.history, model.fitted = to_history(rounds), fitted
        return model

    def objective(self) -> Objective:
        return self.final_estimator.objective() if self.final_estimator else MEAN

    def needs_calibration(self) -> bool:
        return bool(self.final_estimator and self.final_estimator.needs_calibration())

    def _final(self, data: Data) -> Method:
        linear = DEFAULT_MEMBERS[data.task]["linear"]
        return self.final_estimator or linear(random_state=self.random_state)

    def _final_inputs(self, data: Data) -> FinalInputs:
        n_passed = data.n_features if self.passthrough else 0
        return FinalInputs(len(self.named_members(data)), data.n_classes, n_passed)

    def _folds(self, data: Data) -> list[Fold]:
        cv_folds = self.cv(data) if callable(self.cv) else folds(data, self.cv, self.random_state)
        if cv_folds:
            return cv_folds
        raise ParameterError(
            "Stacking cannot make its cv folds from one sample, group or time; add rows, or use "
            "voting."
        )

    @staticmethod
    def _tested(cv_folds: list[Fold]) -> Ints:
        return np.flatnonzero(np.bincount(np.concatenate([fold.test for fold in cv_folds])))


class StackingRegression(Stacking):
    pass


class StackingClassification(Stacking, Classification):
    pass


def _fit_members(
    methods: Sequence[Method], data: Data, cv_folds: list[Fold], run: Run
) -> list[_StackMember]:
    jobs = [
        (member, fold) for member in range(len(methods)) for fold in (*range(len(cv_folds)), None)
    ]
    results = run.map(_fit_one, (methods, data, cv_folds), jobs)
    members: list[_StackMember] = []
    out_of_fold = np.full((len(methods), data.n_rows, max(data.n_classes, 1)), np.nan)
    for done, ((member, fold), (model, predictions)) in enumerate(
        zip(jobs, results, strict=True), 1
    ):
        if fold is None:
            members.append(_StackMember(model, predictions, out_of_fold[member]))
        else:
            out_of_fold[member, cv_folds[fold].test] = predictions
        run.checkpoint()
        run.on_progress(done / len(jobs))
    return members


def _fit_one(
    shared: tuple[Sequence[Method], Data, list[Fold]], job: tuple[int, int | None], run: Run
) -> tuple[Any, Floats]:
    """A member trained on every row with its predictions, or only one fold's predictions."""
    methods, data, cv_folds = shared
    member, fold = job
    if fold is None:
        return fit_member(data, methods[member], run)
    model = methods[member].train(data.take(cv_folds[fold].train), run)
    return None, model.predict(data.X[cv_folds[fold].test], None, run.n_threads)


def _fit_final(
    shared: tuple[Method, Data, Ints, FinalInputs, list[Floats]], count: int, run: Run
) -> Model:
    final, data, tested, inputs, predictions = shared
    return fit_member(_final_data(data, tested, inputs, predictions[:count]), final, run)[0]


def _final_data(data: Data, rows: Ints, inputs: FinalInputs, predictions: Sequence[Floats]) -> Data:
    passed = data.X[rows, : inputs.n_passed]
    categorical = np.zeros(inputs.width, np.bool_)
    categorical[inputs.width - inputs.n_passed :] = data.categorical[: inputs.n_passed]
    return Data.of(
        inputs.of(passed, [one[rows] for one in predictions]),
        data.y[rows],
        data.n_classes,
        categorical,
        data.weight[rows],
        None if data.group is None else data.group[rows],
        None if data.time is None else data.time[rows],
    )
