"""Whether scored rows differ from the reference by more than chance, and by enough to matter.

A feature is compared on many sets of values: missing, unseen, each bin, all bins up to an edge, and
both tails. For each, the window and the reference make a 2 x 2 table, so that the reference's own
sampling error counts too. The table's log-likelihood ratio L bounds its p-value by about exp(-L),
also where counts are tiny. A feature has drifted if some set passes a Bonferroni limit over all
features, and its two shares differ by Cohen's h of 0.2: from 50% to 60%, or from 0 to 1%.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Floats
from ensembles.drift.counts import Counts, Total
from ensembles.drift.reference import FIRST_BIN, MISSING, N_SCORE_BINS, UNSEEN, Reference

FEATURE_ALARM_RATE = 0.005  # a bound for all features together; the measured rate is far lower
PREDICTION_ALARM_RATE = 0.002
MIN_EFFECT = 0.2
# A window that repeats a few rows must still be able to alarm. A large one gives exact shares,
# but its rows are seldom independent, even where none is repeated exactly.
MIN_EFFECTIVE_ROWS, MAX_EFFECTIVE_ROWS = 60, 1000
# In standard deviations: what the final model's outputs may differ by from its fold models'.
PREDICTION_ALLOWANCE = 0.1

_TESTS_PER_FEATURE = 30  # about so many of its sets are neither empty nor nearly alike
_TAILS = 0.05, 0.1, 0.25
_MIN_RANKED_ROWS = 30
_MAX_REPEAT_RATE = 0.005  # where rows are equal by chance more often, repeats cannot be told
# The least that counts as a standard deviation: of a probability, as a share of that of its class's
# indicator; and of a predicted value, as a share of the scores' range.
_MIN_DEVIATION = 1 / 6


class Drift(NamedTuple):
    drifted: Bools
    distance: Floats


def feature_drift(reference: Reference, counts: Counts, may_move: Bools | None = None) -> Drift:
    """For each feature. The distance is the largest difference in the share of any set.

    Of a feature that `may_move`, such as a time, only the missing values are compared.
    """
    n_features = counts.n_features
    if not (counts.totals[Total.ROWS] and reference.n_rows):
        return Drift(np.zeros(n_features, bool), np.zeros(n_features))
    limit = np.log(n_features * _TESTS_PER_FEATURE / FEATURE_ALARM_RATE)
    n_rows = effective_rows(reference, counts)
    live, known = counts.features * (n_rows / counts.totals[Total.ROWS]), reference.counts
    # A training row with a level of its own would be unseen had it come later (Good and Turing).
    # New rows then differ from the training rows by up to so much, with no drift.
    singletons = np.column_stack([np.zeros(n_features), _total(reference.singletons)])
    absent, known_absent = live[:, [MISSING, UNSEEN]], known[:, [MISSING, UNSEEN]]
    bounds = known_absent, known_absent + singletons
    drifted, distance = _compare(absent, n_rows, bounds, reference.n_rows, limit)

    bins, known_bins = live[:, FIRST_BIN:], known[:, FIRST_BIN:]
    if may_move is not None:
        bins = bins * ~may_move[:, None]
    is_ordered = reference.n_levels == 0
    sets, *known_sets = (
        _sets(one, known_bins, is_ordered)
        for one in (bins, known_bins - reference.singletons, known_bins)
    )
    n_present, n_known = _total(bins) + absent[:, 1:], _total(known_bins) + known_absent[:, 1:]
    moved, moved_by = _compare(sets, n_present, known_sets, n_known, limit)
    moved |= is_ordered & _ranks_differ(bins, known_bins, limit)
    return Drift(drifted | moved, np.maximum(distance, moved_by))


def effective_rows(reference: Reference, counts: Counts) -> float:
    """How many independent rows the window is worth (Kish's effective sample size).

    The same customers are scored again and again, and a repeated row is no further evidence.
    """
    n_rows = n_effective = float(counts.totals[Total.ROWS])
    if reference.repeat_rate < _MAX_REPEAT_RATE:
        excess = np.square(counts.sketch / n_rows).sum() - reference.repeat_rate
        n_effective = 1 / max(excess, 1 / n_rows)
    return min(n_rows, max(n_effective, MIN_EFFECTIVE_ROWS), MAX_EFFECTIVE_ROWS)


def prediction_drift(reference: Reference, counts: Counts) -> tuple[bool, float]:
    """The distance is in standard deviations: that of the scores (Wasserstein's), or of a class's
    mean probability if that has moved further.

    A model's outputs on its own training rows are too sure, so against those only means count.
    """
    n_rows, n_known = counts.scores.sum(), reference.score_counts.sum()
    if not (n_rows and n_known and counts.totals[Total.ROWS]):
        return False, 0.0
    shifts, deviations, least = [], [], _MIN_DEVIATION
    if reference.n_outputs > 1:
        means, spreads = reference.output_moments
        shifts += list(np.abs(counts.output_sums / counts.totals[Total.OUTPUT_ROWS] - means))
        floors = _MIN_DEVIATION * np.sqrt(np.maximum(means * (1 - means), 1 / n_known))
        deviations += list(np.maximum(spreads, floors))
        least = floors.max()
    if reference.is_held_out or reference.n_outputs == 1:
        shares, centres = reference.score_counts / n_known, np.arange(N_SCORE_BINS) / N_SCORE_BINS
        differences = np.cumsum(counts.scores / n_rows - shares) / N_SCORE_BINS
        shifts.append(
            np.abs(differences).sum() if reference.is_held_out else abs(differences.sum())
        )
        deviations.append(max(np.sqrt(shares @ (centres - shares @ centres) ** 2), least))
    scales = np.array(deviations)
    distances = np.array(shifts) / scales
    # Bernstein's inequality for a mean of values from 0 to 1, which holds for rare classes too.
    evidence = np.log(len(scales) / PREDICTION_ALARM_RATE)
    evidence *= 1 / min(n_rows, effective_rows(reference, counts)) + 1 / n_known
    by_chance = np.sqrt(2 * evidence) + evidence / (3 * scales)
    return bool((distances > PREDICTION_ALLOWANCE + by_chance).any()), float(distances.max())


def _total(bins: Floats) -> Floats:
    totals: Floats = bins.sum(axis=1, keepdims=True)
    return totals


def _sets(bins: Floats, known_bins: Floats, is_ordered: Bools) -> Floats:
    """The rows [feature, set] in each bin and, of numbers, up to each edge and in both tails."""
    up_to = np.cumsum(known_bins, axis=1)
    from_end = np.minimum(up_to, _total(known_bins) - up_to + known_bins)
    tails = [_total(bins * (from_end <= tail * _total(known_bins))) for tail in _TAILS]
    ordered = np.hstack([np.cumsum(bins, axis=1), *tails])
    return np.hstack([bins, ordered * is_ordered[:, None]])


def _compare(
    hits: Floats,
    n_rows: Array | float,
    bounds: Sequence[Floats],
    n_known: Array | float,
    limit: float,
) -> Drift:
    """`bounds` are the fewest and the most of the reference's rows that belong in each set."""
    with np.errstate(divide="ignore", invalid="ignore"):
        share = (hits / n_rows).clip(0, 1)
        known = share.clip(bounds[0] / n_known, bounds[1] / n_known).clip(0, 1)
        pooled = (share * n_rows + known * n_known) / (n_rows + n_known)
        evidence = n_rows * _divergence(share, pooled) + n_known * _divergence(known, pooled)
        effect = 2 * np.abs(np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(known)))
    drifted = ((evidence > limit) & (effect >= MIN_EFFECT)).any(axis=1)
    return Drift(drifted, np.nan_to_num(np.abs(share - known)).max(axis=1))


def _divergence(share: Floats, other: Floats) -> Floats:
    """Kullback and Leibler's, between two shares."""
    hits, misses = (
        np.where(p > 0, p * np.log(p / q), 0) for p, q in ((share, other), (1 - share, 1 - other))
    )
    total: Floats = hits + misses
    return total


def _ranks_differ(bins: Floats, known_bins: Floats, limit: float) -> Bools:
    """Mann and Whitney's test, which finds a shift with a smaller reference than any one set does.

    Its normal approximation needs enough rows, and no bin that holds most of them.
    """
    n_rows, n_known = _total(bins), _total(known_bins)
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = (bins + known_bins) / (n_rows + n_known)
        ranks = np.cumsum(pooled, axis=1) - pooled / 2 - 0.5
        difference = _total(ranks * (bins / n_rows - known_bins / n_known))
        effect = np.abs(difference) / np.sqrt(_total(ranks**2 * pooled))
        evidence = effect**2 / 2 / (1 / n_rows + 1 / n_known)
    applies = (np.minimum(n_rows, n_known) >= _MIN_RANKED_ROWS) & (
        pooled.max(axis=1, keepdims=True) <= 0.6
    )
    differ: Bools = (applies & (evidence > limit) & (effect >= MIN_EFFECT))[:, 0]
    return differ
