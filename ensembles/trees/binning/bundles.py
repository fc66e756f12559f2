"""Bundles: several few-valued columns that share one byte, and so one histogram update a row.

A bundle's *joint code* numbers the combinations of its columns' codes that occur in the table:

    red     1   2   1   1
    blue    2   1   1   2
    joint   0   1   2   0

Twenty one-hot columns of one category have only twenty combinations, so this covers LightGBM's
exclusive feature bundling. It also joins small columns that are not exclusive, and loses nothing:
a column's histogram is an exact sum of its bundle's bins.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ensembles.arrays import Array
from ensembles.jit.decorators import kernel, unsigned
from ensembles.model.nodes import MAX_BINS
from ensembles.trees.binning.binned_matrix import (
    BinCodes,
    allocate_codes,
    narrow_column,
    place_histograms,
)

_MIN_ROWS = 1000
_MAX_CODES = 128  # of a column that may join a bundle
_MAX_MEMBERS = 64
_ROWS_PER_JOINT_CODE = 256  # each joint code costs time at every node, which rows must repay
_MAX_SHARE_LEFT = 0.9  # of the columns; a smaller saving is not worth a second copy of the codes


class Bundles(NamedTuple):
    """The table as cached histograms read it. Most bundles are one column, with its own codes."""

    # A "column" for each bundle. Joint histograms lie after those of all the table's columns.
    codes: BinCodes
    members: Array  # int64: the table's columns, each bundle's together
    starts: Array  # int64 [bundle + 1, 2]: where its members start, and where its moves do
    default_bins: Array  # int64 [column]: the bin of the code that most joint codes give it
    moves: Array  # int64 [move, 3]: a joint bin, another bin that it stands for, and the default


class _Bundle(NamedTuple):
    members: list[int]
    joint: Array  # uint8 [row]
    member_codes: Array  # [joint code, member]


def single_columns(codes: BinCodes) -> Bundles:
    """Each column as a bundle of its own."""
    n_columns = len(codes.columns)
    starts = np.outer(np.arange(n_columns + 1), [1, 0])
    return Bundles(codes, np.arange(n_columns), starts, np.empty(0, int), np.empty((0, 3), int))


def make_bundles(codes: BinCodes) -> Bundles:
    columns, n_rows = codes.columns, codes.wide.shape[1]
    joined = [] if n_rows < _MIN_ROWS else [one for one in _join_columns(codes) if one.members[1:]]
    members = [column for bundle in joined for column in bundle.members]
    singles = np.setdiff1d(np.arange(len(columns)), members)
    if len(singles) + len(joined) > _MAX_SHARE_LEFT * len(columns):
        return single_columns(codes)
    bundled = _store_bundles(codes, singles, joined)
    default_bins, moves = columns["first_bin"].copy(), []
    for bundle, first_bin in zip(joined, bundled.columns["first_bin"][len(singles) :], strict=True):
        bins = columns["first_bin"][bundle.members] + bundle.member_codes
        default_bins[bundle.members] = defaults = np.sort(bins, axis=0)[len(bins) // 2]
        joint, member = np.nonzero(bins != defaults)
        moves.append(np.column_stack([first_bin + joint, bins[joint, member], defaults[member]]))
    sizes = [(len(bundle.members), len(own)) for bundle, own in zip(joined, moves, strict=True)]
    starts = np.cumsum([(0, 0), *[(1, 0)] * len(singles), *sizes], axis=0)
    return Bundles(
        bundled,
        np.append(singles, members),
        starts,
        default_bins,
        np.ascontiguousarray(np.vstack(moves)),
    )


def _join_columns(codes: BinCodes) -> Iterator[_Bundle]:
    """From the fewest codes up, each column joins the last bundle or else starts a new one."""
    n_codes = codes.columns["n_codes"]
    order = np.argsort(n_codes, kind="stable")[: np.count_nonzero(n_codes <= _MAX_CODES)]
    if len(order) < 2:
        return
    bundle = empty = _Bundle([], np.zeros(codes.wide.shape[1], np.uint8), np.empty((1, 0), int))
    for column in order.tolist():
        if larger := _with_column(bundle, column, codes):
            bundle = larger
        else:
            yield bundle
            bundle = _with_column(empty, column, codes) or empty
    yield bundle


def _with_column(bundle: _Bundle, column: int, codes: BinCodes) -> _Bundle | None:
    """The bundle with one more column, unless that makes too many joint codes."""
    members, n_codes = [*bundle.members, column], codes.columns["n_codes"]
    if len(members) > _MAX_MEMBERS:
        return None
    limit = n_codes[members].sum() + len(bundle.joint) // _ROWS_PER_JOINT_CODE
    pairs, joint = np.empty((min(limit, MAX_BINS + 1), 2), int), np.empty_like(bundle.joint)
    numbers = np.full((len(bundle.member_codes), n_codes[column]), -1, np.int16)
    count = _number_pairs(bundle.joint, narrow_column(codes, column), numbers, pairs, joint)
    if count > len(pairs):
        return None
    earlier, own = pairs[:count].T
    return _Bundle(members, joint, np.column_stack([bundle.member_codes[earlier], own]))


@kernel
def _number_pairs(joint: Array, column: Array, numbers: Array, pairs: Array, out: Array) -> int:
    """Number the pairs of a joint code and a column's code, and count them until too many."""
    count = 0
    for row in range(len(joint)):
        first, second = joint[row], column[row]
        if numbers[first, second] < 0:
            if count == len(pairs):
                return count + 1
            numbers[first, second] = count
            pairs[unsigned(count), 0], pairs[unsigned(count), 1] = first, second
            count += 1
        out[row] = numbers[first, second]
    return count


def _store_bundles(codes: BinCodes, singles: Array, joined: list[_Bundle]) -> BinCodes:
    own = codes.columns[singles]
    n_codes = np.append(own["n_codes"], [len(bundle.member_codes) for bundle in joined])
    bundled = allocate_codes(codes.wide.shape[1], n_codes - 1)._replace(wide=codes.wide)
    bundled.columns["n_codes"] = n_codes
    place_histograms(bundled.columns[len(singles) :], codes.columns["n_bins"].sum())
    for name in ("n_bins", "first_bin"):
        bundled.columns[name][: len(singles)] = own[name]
    for index in np.flatnonzero(own["group"] < len(codes.narrow)).tolist():
        narrow_column(bundled, index)[:] = narrow_column(codes, singles[index])
    for index, bundle in enumerate(joined, len(singles)):
        narrow_column(bundled, index)[:] = bundle.joint
    return bundled
