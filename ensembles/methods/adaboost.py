"""AdaBoost for classes (Freund and Schapire 1997), as SAMME and SAMME.R for more than two.

Scores are kept as whole log-odds, so a discrete member's vote is twice its alpha. The papers'
updates multiply out to a row's starting weight times exp(-the score of its own class), which is how
the weights of any round are replayed.
"""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import Array, Floats, Rows
from ensembles.data import Data
from ensembles.errors import ParameterError, TrainingError
from ensembles.jit.decorators import kernel, reordered, unsigned
from ensembles.methods.shared.boosting import Booster
from ensembles.methods.shared.losses import LogLoss
from ensembles.methods.shared.newton_boosting import NewtonBooster
from ensembles.methods.shared.reweighting import (
    MIN_WEIGHT,
    AdaBoost,
    ReweightingBooster,
    last_reset,
    weights_from_logs,
)
from ensembles.methods.shared.training_scores import MemberOutputs, error_and_margin
from ensembles.methods.shared.tree_method import ClassificationTreeMethod, require_defaults
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.model.links import apply_link, log_odds_link, score_width
from ensembles.run import Run

_PERFECT_ERROR = 1e-10  # stands in for an error of 0, whose alpha would be infinite
_TINY = 1e-50
_MAX_EXPONENT = 100.0
_HALVES = np.array([-0.5, 0.5])  # each of two classes' share of a log-odds score


@dataclass(kw_only=True, repr=False, eq=False)
class AdaBoostClassification(AdaBoost, ClassificationTreeMethod):
    variant: Annotated[
        Literal["discrete", "real", "logit"],
        Field(description="SAMME (discrete), SAMME.R (real) or LogitBoost (logit)."),
    ] = "discrete"
    confidence: Annotated[
        float,
        Field(gt=0, le=1, description="A factor on the scores; under 1 makes them less confident."),
    ] = 1.0

    def default_depth(self, data: Data) -> int:
        return 1 if data.n_classes == 2 else min(int(2 * math.log2(data.n_classes)) + 1, 16)

    def resolve(self, data: Data) -> Self:
        if self.variant == "logit":
            require_defaults(self, ["estimator", "sampling", "criterion"], "variant 'logit'")
        if self.target_error is not None and self.target_error >= 1:
            raise ParameterError("target_error is a share of the rows, so it must be under 1.")
        return super().resolve(data)

    def booster(self, data: Data, run: Run) -> Booster:
        return (_LogitBooster if self.variant == "logit" else _Booster)(self, data, run)

    def train(self, data: Data, run: Run) -> Model:
        return with_confidence(super().train(data, run), self.confidence)

    def replay(self, model: Ensemble, data: Data, rounds: int, rows: Rows) -> Floats:
        sums = model.sums(data.X, last_reset(model, rounds), rounds)
        is_logit = self.variant == "logit"
        weights = LogLoss(data).row_weights(sums) if is_logit else _weights_at(sums, data)
        return weights[rows] / float(weights.sum())


def with_confidence(model: Model, confidence: float) -> Model:
    """The model with its scores scaled down, which changes no label."""
    if confidence == 1 or not isinstance(model, Ensemble):
        return model
    return replace(model, factors=model.factors * confidence, fitted=None)


class _Booster(ReweightingBooster):
    def __init__(self, method: AdaBoostClassification, data: Data, run: Run) -> None:
        self._is_discrete = method.variant == "discrete"
        super().__init__(method, data, run, "sign" if self._is_discrete else "log_odds")
        self._method, self._width = method, score_width(data.n_classes)
        self._sums = np.zeros((self._width, data.n_rows))
        self._sums_at_reset: Floats | float = 0.0
        self._log_normalisers = 0.0
        self._factors: list[float] = []
        self._has_bound = data.n_classes == 2
        self._squared_edges = 0.0
        self._validation: tuple[LogLoss, Floats] | None = None

    def error_of(self, outputs: MemberOutputs) -> float:
        return outputs.error(self.data, self.weight, threshold=0.0)

    def reset(self) -> None:
        self.weight = self.data.weight / self.data.weight.sum()
        self._sums_at_reset, self._has_bound = self._sums.copy(), False

    def add_round(self, seed: int) -> dict[str, float] | None:
        data = self.data
        trial = self.try_member(seed, chance=1 - 1 / data.n_classes)
        if not trial.is_useful:
            if self.members:
                return None
            raise _no_better_than_chance(trial.error)
        vote = self._vote(trial.error)
        trial.outputs.add_to(self._sums, vote)
        self._reweigh(trial.outputs, vote)
        train_error, margin = error_and_margin(self._sums, data, data.weight)
        self.members.append(trial.member)
        self.votes.append(vote)
        self._factors.append(_margin_limit_factor(margin, data))
        entries = {
            "error": trial.error,
            "alpha": vote / 2 if self._is_discrete else vote,
            "train_error": train_error,
            "reset": float(trial.was_reset),
            **self._bounds(trial.error),
        }
        self.is_finished = trial.error == 0 or self._method.is_good_enough(entries)
        return entries

    def _reweigh(self, outputs: MemberOutputs, vote: float) -> None:
        """Multiply each weight by exp(-what the member gave the row's own class).

        The least factor is made 1 and the weights are rescaled only when they must be, so the rows
        that a stump got right keep their weights exactly; see `amend_class_stats`.
        """
        exponents = -vote * (outputs.values * _HALVES if self._width == 1 else outputs.values)
        shift = max(exponents.min(), exponents.max() - _MAX_EXPONENT)
        factors = np.exp(exponents - shift)
        before, after, n_tiny = _multiply_weights(
            self.weight, factors, outputs.value_index, self.data.y
        )
        self._log_normalisers += shift + math.log(after / before)
        if n_tiny or after * _TINY > 1:  # products would overflow, or forget how small one was
            self.weight = _weights_at(self._sums - self._sums_at_reset, self.data)

    def _vote(self, error: float) -> float:
        vote = float(self._method.learning_rate)
        if self._is_discrete:
            vote *= math.log1p(-error) - math.log(error or _PERFECT_ERROR)
            vote += self._method.learning_rate * math.log(self.data.n_classes - 1)
        # A perfect member must outweigh whatever came before it.
        return vote if error else vote + 2 * float(np.abs(self._sums).max())

    def _bounds(self, error: float) -> dict[str, float]:
        self._squared_edges += (0.5 - error) ** 2
        is_classic = self._has_bound and self._is_discrete and self._method.learning_rate == 1
        return {
            "error_bound": math.exp(min(self._log_normalisers, 700)) if self._has_bound else np.nan,
            "exponential_bound": math.exp(-2 * self._squared_edges) if is_classic else np.nan,
        }

    def score_validation(self, validation: Data) -> tuple[float, float]:
        if self._validation is None:
            self._validation = LogLoss(validation), np.zeros((self._width, validation.n_rows))
        loss, sums = self._validation
        self.learner.outputs_for(self.members[-1], validation).add_to(sums, self.votes[-1])
        return error_and_margin(sums, validation, validation.weight).error, loss.evaluate(
            sums * self._factors[-1]
        )

    def model(self, n_rounds: int) -> Ensemble:
        link = log_odds_link(self.data.n_classes)
        fitted = apply_link(self._sums, self._factors[-1], link, self.data.n_classes)
        return self.learner.assemble(
            self.members[:n_rounds],
            np.array(self.votes[:n_rounds]),
            link=link,
            base=np.zeros(self._width),
            factors=np.array(self._factors[:n_rounds]),
            fitted=fitted if n_rounds == len(self.members) else None,
        )


class _LogitLoss(LogLoss):
    def initial_scores(self) -> Floats:
        return np.zeros(self.width)


class _LogitBooster(NewtonBooster):
    """LogitBoost (Friedman, Hastie and Tibshirani 2000) is Newton boosting from a score of 0."""

    def __init__(self, method: AdaBoostClassification, data: Data, run: Run) -> None:
        super().__init__(
            data, run, method.tree_params(data), _LogitLoss(data), method.learning_rate
        )
        self._method = method

    def add_round(self, seed: int) -> dict[str, float]:
        data = self.data
        before, weight = self.scores.copy(), self.loss.hessian.sum(axis=0)
        entries = super().add_round(seed)
        entries["error"] = error_and_margin(self.scores - before, data, weight).error
        if len(self.factors) == 1 and entries["error"] >= 1 - 1 / data.n_classes - _PERFECT_ERROR:
            raise _no_better_than_chance(entries["error"])
        self.factors[-1] = _margin_limit_factor(
            error_and_margin(self.scores, data, data.weight).margin, data
        )
        self.is_finished = self._method.is_good_enough(entries)
        return entries


def _weights_at(sums: Floats, data: Data) -> Floats:
    scores = _HALVES[:, None] * sums if len(sums) == 1 else sums
    return weights_from_logs(np.log(data.weight) - scores[data.y, np.arange(data.n_rows)])


@kernel
def _multiply_weights(
    weight: Floats, factors: Floats, value_index: Array, classes: Array
) -> tuple[float, float, int]:
    """Returns the sums of the weights before and after, and how many are now tiny."""
    return _multiply(weight, factors, value_index, classes)


@reordered
def _multiply(
    weight: Floats, factors: Floats, value_index: Array, classes: Array
) -> tuple[float, float, int]:
    before, after, n_tiny = 0.0, 0.0, 0
    for row in range(len(weight)):
        old = weight[row]
        weight[row] = new = max(old * factors[value_index[row], unsigned(classes[row])], MIN_WEIGHT)
        before, after, n_tiny = before + old, after + new, n_tiny + (new < _TINY)
    return before, after, n_tiny


def _margin_limit_factor(margin: float, data: Data) -> float:
    """The factor on the scores that limits their mean margin to log N.

    On separable rows the margins grow without bound, but N rows cannot support odds much above
    N to 1.
    """
    limit = math.log(data.n_rows + 1)
    return limit / margin if margin > limit else 1.0


def _no_better_than_chance(error: float) -> TrainingError:
    return TrainingError(
        f"AdaBoost's first member is no better than chance (error {error:.3g}); "
        "use deeper trees by raising max_depth, or add more informative columns."
    )
