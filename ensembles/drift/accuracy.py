"""A classifier's accuracy on rows with no labels (NannyML calls it CBPE).

A row is right with the probability of its predicted class, corrected by the calibration curve. That
holds on average, but a noisy model can be too sure in one part of a feature's range and too unsure
in another, and a shift towards either part would then mislead. So where held-out rows show such a
pattern beyond chance, each bin of that feature gets a correction too.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ensembles.arrays import Bools, Floats, Ints
from ensembles.drift.counts import Counts, Total, chances_of_being_right
from ensembles.drift.reference import FIRST_BIN, MISSING, N_SLOTS, Reference, scores_of

_MAX_CORRECTED_FEATURES = 4
_MIN_EVIDENCE = 3  # standard deviations of a feature's chi-square statistic
_PRIOR_ROWS = 20  # with no error, added to each bin


def estimated_accuracy(reference: Reference, counts: Counts) -> float | None:
    totals = counts.totals
    if reference.n_outputs == 1 or not (totals[Total.OUTPUT_ROWS] and totals[Total.ROWS]):
        return None
    correction = (counts.features * reference.bin_errors).sum() / totals[Total.ROWS]
    # The corrections say nothing of the classes that a threshold chooses.
    n_right = totals[Total.EXPECTED_CORRECT] + correction * totals[Total.LIKELIEST_ROWS]
    return float(np.clip(n_right / totals[Total.OUTPUT_ROWS], 0, 1))


def with_bin_errors(
    reference: Reference, columns: Mapping[int, Floats], outputs: Floats, is_right: Bools
) -> Reference:
    """Fit the corrections, a feature at a time, to some features' values in held-out rows."""
    residuals = is_right - chances_of_being_right(reference, scores_of(outputs), 0.5)
    residuals -= residuals.mean()
    slots = {at: _slots(reference, at, values) for at, values in columns.items()}
    errors = np.zeros_like(reference.bin_errors)
    for _ in range(min(_MAX_CORRECTED_FEATURES, len(slots))):
        fits = {at: _fit_bins(own, residuals) for at, own in slots.items()}
        best = max(fits, key=lambda at: fits[at][0])
        if fits[best][0] < _MIN_EVIDENCE:
            break
        errors[best] = fits[best][1]
        residuals -= errors[best, slots.pop(best)]
    return replace(reference, bin_errors=errors.clip(-1, 1))


def _slots(reference: Reference, at: int, values: Floats) -> Ints:
    present, slots = ~np.isnan(values), np.full(len(values), MISSING)
    if reference.n_levels[at]:
        bins = reference.level_bins[reference.level_starts[at] + values[present].astype(np.int64)]
    else:
        bins = np.searchsorted(reference.edges[at], values[present])
    slots[present] = FIRST_BIN + bins
    return slots


def _fit_bins(slots: Ints, residuals: Floats) -> tuple[float, Floats]:
    """The evidence that the bins' mean residuals differ from 0, and those means, shrunk."""
    n_rows, sums, squares = (
        np.bincount(slots, one, N_SLOTS) for one in (None, residuals, residuals**2)
    )
    # A bin with no mistake in it has tiny residuals, which understate their variance.
    chi_square = float((sums**2 / (squares + 0.25)).sum())
    freedom = max(int(np.count_nonzero(n_rows)) - 1, 1)
    shrinkage = 1 - freedom / max(chi_square, freedom)  # of James and Stein
    evidence = (chi_square - freedom) / np.sqrt(2 * freedom)
    return evidence, shrinkage * sums / (n_rows + _PRIOR_ROWS)
