"""From the added-up scores of an ensemble to its predictions."""

import math
from typing import Literal, TypeAlias

import numpy as np

from ensembles.arrays import Floats
from ensembles.jit.decorators import helper, kernel

# For classes, "identity" means that the scores are probabilities already.
Link: TypeAlias = Literal["identity", "logit", "softmax", "log"]

MAX_EXPONENT = 700.0  # keeps a prediction finite


def allowed_links(n_classes: int) -> tuple[Link, ...]:
    return ("identity", log_odds_link(n_classes)) if n_classes else ("identity", "logit", "log")


def log_odds_link(n_classes: int) -> Link:
    return "softmax" if n_classes > 2 else "logit"


def score_width(n_classes: int) -> int:
    """One score serves regression and two classes; more classes have one each."""
    return n_classes if n_classes > 2 else 1


def apply_link(sums: Floats, factor: float, link: Link, n_classes: int) -> Floats:
    """Predictions [row, output] from `sums` [width, row] times `factor`."""
    predictions = np.empty((sums.shape[1], max(n_classes, 1)))
    _link(sums, factor, link in ("logit", "softmax"), predictions)
    return log_link(predictions) if link == "log" else predictions


def log_link(scores: Floats) -> Floats:
    return np.exp(np.minimum(scores, MAX_EXPONENT))


def softmax(scores: Floats) -> Floats:
    """Probabilities from a score for every class, both as [row, class]."""
    n_classes = scores.shape[1]
    sums = np.diff(scores) if n_classes == 2 else scores
    return apply_link(np.ascontiguousarray(sums.T), 1.0, log_odds_link(n_classes), n_classes)


@kernel
def _link(sums: Floats, factor: float, is_log_odds: bool, predictions: Floats) -> None:
    link_rows(sums, factor, is_log_odds, predictions)


@helper
def link_rows(sums: Floats, factor: float, is_log_odds: bool, predictions: Floats) -> None:
    """`apply_link` for compiled code, but for the log link."""
    for row in range(len(predictions)):
        own, score = predictions[row], sums[0, row] * factor
        if len(own) == 1:
            own[0] = 1 / (1 + math.exp(-score)) if is_log_odds else score
        elif len(own) == 2:
            own[1] = 1 / (1 + math.exp(-score)) if is_log_odds else min(max(score, 0.0), 1.0)
            own[0] = 1 - own[1]
        else:
            for output in range(len(own)):
                own[output] = sums[output, row] * factor
            if is_log_odds:
                _softmax(own)


@helper
def _softmax(scores: Floats) -> None:
    highest, total = scores[0], 0.0
    for i in range(len(scores)):
        highest = max(highest, scores[i])
    for i in range(len(scores)):
        scores[i] = math.exp(scores[i] - highest)
        total += scores[i]
    for i in range(len(scores)):
        scores[i] /= total
