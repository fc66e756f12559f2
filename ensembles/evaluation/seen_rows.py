"""Which rows of a test table a model was trained on.

A row that equals a training row, target included, is usually that row. In a table of few distinct
rows, though, new rows equal training rows by chance, and leaving those out would keep only the rare
and surprising ones. So equal rows count as seen only where there are more than chance explains.

Chance is estimated from the training rows alone, as Good and Turing did: if N1 of n rows are unique
and N2 distinct rows occur twice, a new row equals none with probability N1 / n, and equals one of
the unique ones with probability 2 N2 / n.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.folds import sample_rows
from ensembles.imports import import_lock

FALSE_ALARM_RATE = 1e-4  # of each test for more equal rows than chance gives
GRID_STEP = 1e-6  # of a column's spread: coarser than what a file format rounds away
COPY_SHARE = 0.05  # a table that differs from another in fewer of its rows may be a copy of it

_MAX_ROUNDED_DIGITS = 8  # after the point, or significant; the grid absorbs finer rounding
_MIN_ROUNDED_VALUES = 50  # a rounding that leaves fewer distinct ones is no way to save a column
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def find_seen_rows(test: Sequence[Array], training: Sequence[Array], fitted: Ints) -> Bools:
    """Whether each test row was seen. Both tables are given as columns, the target among them.

    `fitted` are the training rows that the model learned from: none that were held out.
    """
    test_keys, training_keys, n_keys = _row_keys(test, training)
    in_test = np.bincount(test_keys, minlength=n_keys)
    in_table = np.bincount(training_keys, minlength=n_keys)
    in_fitted = np.bincount(training_keys[fitted], minlength=n_keys)
    differing = np.abs(in_test - in_table).sum()
    if differing <= COPY_SHARE * in_table.sum() and _are_too_alike(in_test, in_table):
        n_seen = in_fitted
    else:
        n_seen = _count_seen(in_test, in_fitted)
    return _rank_among_equals(test_keys, in_test) < n_seen[test_keys]


def _count_seen(in_test: Ints, in_fitted: Ints) -> Ints:
    """For each distinct row, how many of its occurrences in the test table are training rows."""
    counts = in_fitted
    if np.count_nonzero(counts) >= 20:  # as for a table that was pasted in twice
        counts = counts // np.gcd.reduce(counts)
    n_test, n_fitted, is_unique = in_test.sum(), counts.sum(), counts == 1
    n_unique, n_pairs = int(is_unique.sum()), int((counts == 2).sum())
    if n_test * (n_fitted - n_unique) < 0.5 * n_fitted and n_unique >= 0.9 * n_fitted:
        return in_test * (counts > 0)  # chance would not give even one equal row
    n_hits = int(in_test[is_unique].sum())
    if not (
        _are_too_alike(in_test, in_fitted) or _too_many_hits(n_hits, n_pairs, n_test / n_fitted)
    ):
        return np.zeros_like(in_test)
    if (in_test <= in_fitted).all() or (in_test >= in_fitted).all():
        return in_fitted
    n_new = min(n_test - 1, in_test[counts == 0].sum() * n_fitted / max(n_unique, 1))
    share_present = min(1 - 1e-9, (n_test - n_new) / in_fitted.sum())
    discount = 1 - min(1, 2 * n_pairs / max(n_unique, 1))
    new_rate = np.maximum(counts - discount, 1e-9) * max(n_new, 1) / n_fitted
    return _likely_seen(in_test, in_fitted, share_present, new_rate)


def _are_too_alike(first: Ints, second: Ints) -> bool:
    """Whether two tables' counts agree better than those of two independent samples would."""
    with import_lock:
        from scipy.special import chdtr

    totals = first + second
    first, second, totals = first[totals > 0], second[totals > 0], totals[totals > 0]
    # With a few small counts, two samples agree exactly quite often.
    if np.log(np.pi * totals[1:] / 2).sum() / -2 > np.log(FALSE_ALARM_RATE):
        return False
    m, n, mean = float(first.sum()), float(second.sum()), len(totals) - 1
    chi_square = ((first * n - second * m) ** 2 / totals).sum() / (m * n)
    # Where one table is far smaller, rare rows widen the statistic's spread.
    widening = ((1 / totals).sum() - len(totals) ** 2 / (m + n)) * ((m + n) ** 2 / (m * n) - 6)
    scale = 2 * mean / (2 * mean + max(widening, 0))
    return bool(chdtr(scale * mean, scale * chi_square) < FALSE_ALARM_RATE)


def _too_many_hits(n_hits: int, n_pairs: int, size_ratio: float) -> bool:
    """By chance, hits on unique training rows are to pairs as `2 * size_ratio` is to 1."""
    with import_lock:
        from scipy.special import bdtrc

    share = 2 * size_ratio / (2 * size_ratio + 1)
    return bool(n_hits and bdtrc(n_hits - 1, n_hits + n_pairs, share) < FALSE_ALARM_RATE)


def _likely_seen(in_test: Ints, in_fitted: Ints, share_present: float, new_rate: Floats) -> Ints:
    """The posterior mean, rounded at random so that no kind of row is favoured.

    A row's count in the test table is a binomial number of its training rows plus a Poisson number
    of new ones.
    """
    with import_lock:
        from scipy.special import gammaln, softmax

    shared = np.flatnonzero(in_test * in_fitted)
    cases = in_test[shared] * (in_fitted.max() + 1) + in_fitted[shared]
    _, firsts, case_of = np.unique(cases, return_index=True, return_inverse=True)
    means = np.empty(len(firsts))
    for case, key in enumerate(shared[firsts]):
        seen = np.arange(min(in_test[key], in_fitted[key]) + 1)
        log_odds = np.log(share_present / (1 - share_present) / new_rate[key])
        ways = gammaln([seen + 1, in_fitted[key] - seen + 1, in_test[key] - seen + 1]).sum(axis=0)
        means[case] = softmax(seen * log_odds - ways) @ seen
    n_seen = np.zeros_like(in_test)
    n_seen[shared] = means[case_of] + np.random.default_rng(0).random(len(shared))
    return n_seen


def _row_keys(test: Sequence[Array], training: Sequence[Array]) -> tuple[Ints, Ints, int]:
    """A number from 0 for each distinct row of the two tables, and how many there are.

    Values are compared on a grid. A value that a file format has nudged over a grid line is still
    in its cell of a second grid, which lies half a step aside.
    """
    n_test = len(test[0])
    hashes = np.zeros((2, n_test + len(training[0])), np.uint64)
    for test_values, training_values in zip(test, training, strict=True):
        if not np.isnan(test_values).all():  # else the test table lacks the column
            values = _rounded_alike(test_values, training_values)
            steps = _in_steps(values, values[n_test:])
            for hashed, offset in zip(hashes, (0.3, 0.8), strict=True):
                hashed ^= np.nan_to_num(np.floor(steps + offset), nan=0.5).view(np.uint64)
                hashed ^= hashed >> np.uint64(32)
                hashed *= _MULTIPLIER
    keys, shifted = (np.unique(hashed, return_inverse=True)[1] for hashed in hashes)
    n_keys = int(keys.max()) + 1
    key_by_shifted = np.full(shifted.max() + 1, -1)
    key_by_shifted[shifted[n_test:]] = keys[n_test:]
    is_known = np.bincount(keys[n_test:], minlength=n_keys)[keys[:n_test]] > 0
    nudged = key_by_shifted[shifted[:n_test]]
    return np.where(is_known | (nudged < 0), keys[:n_test], nudged), keys[n_test:], n_keys


def _rounded_alike(test: Array, training: Array) -> Floats:
    """Both columns, end to end. If one was saved with fewer digits, the other gets as few."""
    values = np.concatenate([test, training], dtype=float)
    samples = _sample(test), _sample(training)
    for n_digits, is_significant in product(range(1, _MAX_ROUNDED_DIGITS + 1), (False, True)):
        rounded = [_round(one, n_digits, is_significant) for one in samples]
        n_unchanged = sum(map(np.array_equal, rounded, samples))
        if n_unchanged == 2:
            break
        if n_unchanged and len(np.unique(rounded[1])) >= _MIN_ROUNDED_VALUES:
            return _round(values, n_digits, is_significant)
    return values


def _round(values: Floats, n_digits: int, is_significant: bool) -> Floats:
    with np.errstate(all="ignore"):
        n_whole = np.floor(np.log10(np.abs(values))) + 1 if is_significant else 0
        scale = 10.0 ** np.clip(n_digits - n_whole, -22, 22)  # which a float holds exactly
        whole = np.rint(values * scale)
        rounded: Floats = np.where(scale < 1, whole * np.rint(1 / scale), whole / scale)
    return rounded


def _sample(values: Array) -> Floats:
    """Some of the values that are not missing."""
    sample: Floats = values[sample_rows(len(values), 2000)].astype(np.float64)
    return sample[~np.isnan(sample)]


def _in_steps(values: Array, training_values: Array) -> Floats:
    distinct = np.unique(_sample(training_values))
    with np.errstate(all="ignore"):
        spread = np.ptp(np.quantile(distinct, [0.25, 0.75])) if len(distinct) > 1 else 1.0
        # A file may hold float32.
        steps: Floats = values.astype(np.float32).astype(np.float64) / (GRID_STEP * spread)
    return steps


def _rank_among_equals(keys: Ints, counts: Ints) -> Ints:
    """0 for the first row with its key, 1 for the second, and so on."""
    ranks = np.empty_like(keys)
    ranks[np.argsort(keys, kind="stable")] = np.arange(len(keys)) - np.repeat(
        np.cumsum(counts) - counts, counts
    )
    return ranks
