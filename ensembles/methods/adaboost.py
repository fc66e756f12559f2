"""AdaBoost for classes (Freund and Schapire 1997), as SAMME and SAMME.R for more than two.

Scores are whole log-odds, so a discrete member's vote is twice the papers' alpha.
"""

import math
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from ensembles.arrays import Floats, Rows
from ensembles.data import Data
from ensembles.errors import ParameterError, TrainingError
from ensembles.methods.shared.adaboost_weights import (
    ClassificationWeights,
    CycleBreaker,
    RowWeights,
    weights_from_scores,
)
from ensembles.methods.shared.base_learners import FittedMember
from ensembles.methods.shared.boosting import Booster
from ensembles.methods.shared.losses import LogLoss
from ensembles.methods.shared.newton_boosting import NewtonBooster
from ensembles.methods.shared.reweighting import ROUNDING, AdaBoost, ReweightingBooster, last_reset
from ensembles.methods.shared.training_scores import MemberOutputs, error_and_margin
from ensembles.methods.shared.tree_method import ClassificationTreeMethod, require_defaults
from ensembles.model.base import Model
from ensembles.model.ensemble import Ensemble
from ensembles.model.links import apply_link, log_odds_link, score_width
from ensembles.run import Run

_PERFECT_ERROR = 1e-10  # stands in for an error of 0, whose alpha would be infinite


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
        return (_LogitBooster if self.variant == "logit" else _SammeBooster)(self, data, run)

    def train(self, data: Data, run: Run) -> Model:
        return with_confidence(super().train(data, run), self.confidence)

    def replay(self, model: Ensemble, data: Data, rounds: int, rows: Rows) -> Floats:
        sums = model.sums(data.X, last_reset(model, rounds), rounds)
        is_logit = self.variant == "logit"
        weights = LogLoss(data).row_weights(sums) if is_logit else weights_from_scores(sums, data)
        return weights[rows] / float(weights.sum())


def with_confidence(model: Model, confidence: float) -> Model:
    """The model with its scores scaled down, which changes no label."""
    if confidence == 1 or not isinstance(model, Ensemble):
        return model
    return replace(model, factors=model.factors * confidence, fitted=None)


class _SammeBooster(ReweightingBooster):
    def __init__(self, method: AdaBoostClassification, data: Data, run: Run) -> None:
        self._is_discrete = method.variant == "discrete"
        super().__init__(method, data, run, "sign" if self._is_discrete else "log_odds")
        self._method, self._width = method, score_width(data.n_classes)
        self._scores = np.zeros((self._width, data.n_rows))
        self._weights = ClassificationWeights(data, self._scores)
        self._factors: list[float] = []
        self._squared_edges = 0.0
        self._cycles = CycleBreaker(data)
        self._validation: tuple[LogLoss, Floats] | None = None

    def add_round(self, seed: int) -> dict[str, float] | None:
        for attempt in self.attempts(self._weights):
            # 1. Fit a member to the weighted rows.
            member, outputs = self.fit_member(self._weights, seed, attempt)
            # 2. Take its weighted error, which must beat chance.
            error = self._weights.error_of(outputs)
            if error < 1 - 1 / self.data.n_classes - ROUNDING:
                break
        else:
            if self.members:
                return None
            raise _no_better_than_chance(error)
        # 3. Give it a vote.
        vote = self._vote(error)
        self.add_member(member, vote)
        # 4. Add it to the scores, and raise the weights of the rows that it got wrong.
        self._weights.update(outputs, vote)
        return self._record(error, vote) | {"reset": float(attempt > 0)}

    def fit_member(
        self, weights: RowWeights, seed: int, attempt: int
    ) -> tuple[FittedMember, MemberOutputs]:
        if self._cycles.is_stuck and self._is_discrete and not self._resamples:
            perturbed = self._cycles.perturb(weights.values, seed)
            member, outputs = self.learner.fit(perturbed, seed, sampled=False)
            if weights.error_of(outputs) < 1 - 1 / self.data.n_classes - ROUNDING:
                return member, outputs
        return super().fit_member(weights, seed, attempt)

    def _vote(self, error: float) -> float:
        vote = float(self._method.learning_rate)
        if self._is_discrete:
            vote *= math.log1p(-error) - math.log(error or _PERFECT_ERROR)
            vote += self._method.learning_rate * math.log(self.data.n_classes - 1)
        # A perfect member must outweigh whatever came before it.
        return vote if error else vote + 2 * float(np.abs(self._scores).max())

    def _record(self, error: float, vote: float) -> dict[str, float]:
        """The round's history entries."""
        train_error, margin = self._weights.fit
        self._factors.append(_margin_limit_factor(margin, self.data))
        self.is_finished = error == 0 or self._method.reaches_target(train_error)
        self._cycles.record(error, train_error)
        self._squared_edges += (0.5 - error) ** 2
        has_bound = self.data.n_classes == 2 and not self._weights.was_reset
        is_classic = has_bound and self._is_discrete and self._method.learning_rate == 1
        bound = math.exp(min(self._weights.log_normaliser, 700))
        return {
            "error": error,
            "alpha": vote / 2 if self._is_discrete else vote,
            "train_error": train_error,
            "error_bound": bound if has_bound else np.nan,
            "exponential_bound": math.exp(-2 * self._squared_edges) if is_classic else np.nan,
        }

    def score_validation(self, validation: Data) -> tuple[float, float]:
        if self._validation is None:
            self._validation = LogLoss(validation), np.zeros((self._width, validation.n_rows))
        loss, scores = self._validation
        self.learner.outputs_for(self.members[-1], validation).add_to(scores, self.votes[-1])
        error = error_and_margin(scores, validation, validation.weight).error
        return error, loss.evaluate(scores * self._factors[-1])

    def model(self, n_rounds: int) -> Ensemble:
        link = log_odds_link(self.data.n_classes)
        fitted = apply_link(self._scores, self._factors[-1], link, self.data.n_classes)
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
        self.is_finished = self._method.reaches_target(entries["train_error"])
        return entries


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
