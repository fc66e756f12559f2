"""Training rows are found among test rows, and new rows that equal them by chance are kept."""

import numpy as np
import pytest

from ensembles.evaluation.seen_rows import find_seen_rows


def seen(test, training, fitted=None):
    fitted = np.arange(len(training)) if fitted is None else fitted
    return find_seen_rows(list(test.T), list(training.T), fitted)


def draw(kind, n, random):
    label = random.integers(0, 2, n)
    if kind == "continuous":
        X = random.normal(size=(n, 5))
        X[random.random(X.shape) < 0.1] = np.nan
    elif kind == "skewed":  # some rows are common, and many are unique
        X = random.geometric(0.45, size=(n, 5))
    else:
        X = random.integers(0, {"few": 2, "hundreds": 7}[kind], size=(n, 3))
    return np.column_stack([X, label]).astype(float)


KINDS = ["continuous", "skewed", "hundreds", "few"]


@pytest.mark.parametrize("kind", KINDS)
def test_new_rows_are_not_seen(kind):
    random = np.random.default_rng(0)
    for n_training, n_test in [(2000, 1), (2000, 30), (2000, 2000), (300, 3000), (100, 100)] * 10:
        assert not seen(draw(kind, n_test, random), draw(kind, n_training, random)).any()


@pytest.mark.parametrize("kind", KINDS)
def test_a_shuffled_table_less_one_row_is_seen_but_for_held_out_rows(kind):
    random = np.random.default_rng(1)
    table = draw(kind, 1000, random)
    assert seen(random.permutation(table)[1:], table).all()
    assert seen(random.permutation(table), table, np.arange(800)).sum() == 800


@pytest.mark.parametrize(
    "rounding", [lambda X: X, lambda X: X.round(10), lambda X: X.astype(np.float32).astype(float)]
)
@pytest.mark.parametrize("n_copies", [1, 2])
def test_each_training_row_among_new_ones_is_found_whatever_the_format_rounds(rounding, n_copies):
    random = np.random.default_rng(2)
    table, new = draw("continuous", 20_000, random), draw("continuous", 500, random)
    found = seen(rounding(np.vstack([table[:10_000], new])), np.tile(table, (n_copies, 1)))
    assert found.tolist() == [True] * 10_000 + [False] * 500


@pytest.mark.parametrize("spelling", ["%.6f", "%.3f", "%g", "%.3e"])
def test_training_rows_are_found_where_either_table_was_saved_with_fewer_digits(spelling):
    rows = draw("continuous", 3500, np.random.default_rng(2)) * [1, 1, 1, 1, 30, 1e6]
    saved = np.char.mod(spelling, rows).astype(float)
    for test, training in ((saved, rows), (rows, saved)):
        assert seen(test[2000:], training[:3000]).tolist() == [True] * 1000 + [False] * 500


def test_a_column_that_the_test_table_lacks_hides_nothing():
    table = draw("continuous", 200, np.random.default_rng(3))
    assert seen(np.where(np.arange(6) == 0, np.nan, table[:50]), table).all()


@pytest.mark.parametrize("n_copied", [1500, 4000])
def test_what_is_left_of_a_mix_of_common_rows_is_like_new_rows(n_copied):
    random = np.random.default_rng(4)
    table, new = draw("skewed", 4000, random), draw("skewed", 2000, random)
    test = np.vstack([table[:n_copied], new])
    left = test[~seen(test, table)]
    known = set(map(tuple, table))
    share_known = [np.mean([tuple(row) in known for row in rows]) for rows in (left, new)]
    assert len(left) == pytest.approx(2000, rel=0.1)
    assert share_known[0] == pytest.approx(share_known[1], abs=0.04) and share_known[1] > 0.4
