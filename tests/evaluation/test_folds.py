"""Folds keep classes in proportion, groups whole and test rows in the future."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ensembles.data import Data
from ensembles.errors import ParameterError
from ensembles.folds import folds, split, try_split


def table(y, group=None, time=None):
    return Data.of(np.zeros((len(y), 1)), y, 6, group=group, time=time)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.integers(0, 5)] * 3), min_size=1, max_size=40),
    has_groups=st.booleans(),
    has_times=st.booleans(),
    fraction=st.floats(0.01, 0.99),
)
def test_no_fold_leaks_or_has_an_empty_side(rows, has_groups, has_times, fraction):
    y, group, time = np.array(rows).T
    data = table(y, group if has_groups else None, time * 1.0 if has_times else None)
    plan = folds(data, 5, seed=0)
    for train, test in filter(None, [*plan, try_split(data, fraction, seed=0)]):
        assert len(train) and len(test) and not set(train) & set(test)
        assert not has_groups or not set(group[train]) & set(group[test])
        assert not has_times or time[train].max() < time[test].min()
    tested = [row for fold in plan for row in fold.test]
    assert len(set(tested)) == len(tested)
    if not has_times:
        n_units = len(set(group)) if has_groups else len(y)
        assert len(tested) == (len(y) if n_units > 1 else 0)


def test_classes_keep_their_shares_and_a_lone_row_stays_in_training():
    y = np.repeat([0, 1, 2], [900, 100, 1])
    assert np.bincount(y[split(table(y), 0.2, seed=0).test], minlength=3).tolist() == [180, 20, 0]
    assert [(y[fold.test] == 1).sum() for fold in folds(table(y), 5, seed=0)] == [20] * 5


def test_groups_that_span_all_time_are_still_parted():
    group, time = np.tile(np.arange(20), 50), np.repeat(np.arange(50.0), 20)
    assert len(folds(table(group % 2, group, time), 5, seed=0)) == 5


def test_rows_of_one_moment_cannot_be_split():
    with pytest.raises(ParameterError, match="held out"):
        split(table([0, 1] * 10, time=np.ones(20)), 0.2, seed=0)
