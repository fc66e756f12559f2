"""Making the reference for drift from a model's training rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ensembles.arrays import Array, Floats, Ints
from ensembles.columns.names import find_columns
from ensembles.columns.notation import as_written_in
from ensembles.columns.schema import Schema
from ensembles.columns.table import Table
from ensembles.drift.counts import HASH_MULTIPLIER, even_sample
from ensembles.drift.reference import FIRST_BIN, MISSING, N_BINS, UNSEEN, Reference, scores_of
from ensembles.transforms.preprocessor import Preprocessor

MAX_SORTED_ROWS = 10_000
MAX_OUTPUT_ROWS = 20_000
SCORED_ROWS = 5000  # enough for `with_outputs`, where rows must be scored just for it
_HASHED_ROWS = 2000
_QUANTILES = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])
_ROUNDING = 2.0**-23  # a value that came as float32 must stay in its bin
# Of many levels, only common ones get a bin of their own. A level that is merely lucky in the
# training rows would seem to have become rarer in every later window.
_MIN_LEVEL_SHARE, _MIN_LEVEL_ROWS = 0.02, 30
_SCORE_TAIL = 0.005
_PRIOR_ROWS = 10  # with no error, added to each point of the calibration curve


def fit_features(schema: Schema, table: Table, is_training_table: bool = True) -> Reference:
    """The reference of a table's features, read as prediction would read them."""
    names = find_columns([feature.name for feature in schema.features], table.names, "dataset")
    features = zip(schema.features, (table.cells[name] for name in names), strict=True)
    columns = (
        (feature if is_training_table else as_written_in(table, cells, feature)).read_column(cells)
        for feature, cells in features
    )
    return _fit_columns(schema, columns, table.n_rows, is_training_table)


def fit_training_features(
    preprocessor: Preprocessor, X: Floats, table: Table, rows: Ints
) -> Reference:
    """`fit_features` of the table's `rows`, which is quicker given their training matrix."""
    schema = preprocessor.schema
    plain = plain_columns(preprocessor)

    def columns() -> Iterator[Floats]:
        for number, feature in enumerate(schema.features):
            cells, at = table.cells[feature.name], plain.get(number)
            # Training takes some cells for missing that prediction takes for unseen levels.
            if feature.type == "number" or (
                feature.type == "category" and np.isnan(X[:, at]).sum() <= cells.null_count()
            ):
                yield np.ascontiguousarray(X[:, at])
            else:
                yield feature.read_column(cells)[rows]

    return _fit_columns(schema, columns(), len(rows), is_training_table=True)


def plain_columns(preprocessor: Preprocessor) -> dict[int, int]:
    """For each number and category, the column of the matrix that holds its values."""
    firsts = np.unique(preprocessor.column_groups, return_index=True)[1].tolist()
    features = enumerate(preprocessor.schema.features)
    return {at: firsts[at] for at, one in features if one.type in ("number", "category")}


def _fit_columns(
    schema: Schema, columns: Iterable[Floats], n_rows: int, is_training_table: bool
) -> Reference:
    reference = replace(Reference.empty(schema), n_rows=n_rows)
    sample = even_sample(n_rows, _HASHED_ROWS)
    hashes = np.zeros(len(sample), np.uint64)
    for at, (feature, values) in enumerate(zip(schema.features, columns, strict=True)):
        hashes ^= values[sample].view(np.uint64)
        hashes = (hashes ^ hashes >> np.uint64(32)) * HASH_MULTIPLIER
        is_finite = np.isfinite(values)
        present = values if is_finite.all() else values[is_finite]
        n_unseen = np.count_nonzero(np.isneginf(values)) if feature.type == "category" else 0
        reference.counts[at, UNSEEN] = n_unseen
        reference.counts[at, MISSING] = len(values) - len(present) - n_unseen
        if feature.type == "category":
            _fit_levels(reference, at, present.astype(np.int64), is_training_table or not n_unseen)
        elif len(present):
            _fit_numbers(reference, at, present)
    repeats = np.unique(hashes, return_counts=True)[1]
    return replace(reference, repeat_rate=float(repeats @ (repeats - 1) / len(sample) ** 2))


def with_outputs(
    reference: Reference,
    schema: Schema,
    outputs: Floats,
    evaluation: Mapping[str, Any] | None = None,
    *,
    is_held_out: bool = False,
) -> Reference:
    """Add the model's outputs [row, output] on such rows, and what its `evaluation` found."""
    outputs = outputs[even_sample(len(outputs), MAX_OUTPUT_ROWS)]
    scores = scores_of(outputs)
    if not schema.classes:
        rmse = evaluation["metrics"]["rmse"] if evaluation else 0
        reference = replace(reference, score_range=_score_range(scores, rmse))
    elif evaluation and evaluation["source"] != "training":
        reference = replace(reference, score_errors=_score_errors(schema, evaluation))
    return replace(
        reference,
        is_held_out=is_held_out,
        score_counts=reference.count_scores(scores).astype(np.float64),
        output_moments=np.array([outputs.mean(axis=0), outputs.std(axis=0)]),
    )


def _score_range(scores: Floats, rmse: float) -> Floats:
    """No narrower than the model's error: a model that explains little spreads its predictions
    mostly by chance, and otherwise than its fold models do.
    """
    low, high = np.quantile(scores, [_SCORE_TAIL, 1 - _SCORE_TAIL])
    width = max(high - low, rmse, abs(high) * 1e-6) or 1
    return np.array([(low + high - width) / 2, (low + high + width) / 2])


def _score_errors(schema: Schema, evaluation: Mapping[str, Any]) -> Floats:
    """How far validation found a classifier's scores from the truth, by its calibration curve."""
    points = [
        [one["predicted"], one["observed"], one["weight"]] for one in evaluation["calibration"]
    ]
    scores, observed, weight = np.array(points, np.float64).T
    errors = (observed - scores) * weight / (weight + _PRIOR_ROWS)
    if schema.positive_index == 0:  # the curve is the positive class's, and a score the second's
        scores, errors = 1 - scores[::-1], -errors[::-1]
    return np.nan_to_num([scores, errors]).clip(-1, 1)


def _fit_numbers(reference: Reference, at: int, values: Floats) -> None:
    ordered = np.sort(values[even_sample(len(values), MAX_SORTED_ROWS)])
    lowest, highest = float(values.min()), float(values.max())
    quantiles = ordered[(_QUANTILES * len(ordered)).astype(np.int64)]
    # A value that fills several quantiles, such as 0 or a flag's 1, gets a bin of its own.
    common = quantiles[1:][quantiles[1:] == quantiles[:-1]]
    uppers, lowers = np.append(quantiles, highest), np.append(common, lowest)
    most = highest / 1000 - lowest / 1000 or np.inf
    with np.errstate(over="ignore"):
        uppers = uppers + np.minimum(np.abs(uppers) * _ROUNDING, most)
        lowers = np.nextafter(lowers - np.minimum(np.abs(lowers) * _ROUNDING, most), -np.inf)
    edges = np.unique(np.append(lowers, uppers))
    reference.edges[at, : len(edges)] = edges
    reference.ranges[at] = lowers[-1], uppers[-1]
    up_to_edge = np.searchsorted(ordered, reference.edges[at], side="right")
    reference.counts[at, FIRST_BIN:] = up_to_edge - np.append(0, up_to_edge[:-1])


def _fit_levels(reference: Reference, at: int, codes: Ints, made_the_levels: bool) -> None:
    start, end = reference.level_starts[at : at + 2]
    by_level = np.bincount(codes, minlength=end - start)
    bins = reference.level_bins[start:end] = _bins_of_levels(by_level)
    if made_the_levels:
        reference.singletons[at] = np.bincount(bins, by_level == 1, N_BINS)
    reference.counts[at, FIRST_BIN:] = np.bincount(bins, by_level, N_BINS)


def _bins_of_levels(by_level: Array) -> Array:
    bins = np.arange(len(by_level))
    if len(by_level) <= N_BINS:
        return bins
    common = np.argsort(-by_level, kind="stable")[: N_BINS // 2]
    common = common[by_level[common] >= max(_MIN_LEVEL_SHARE * by_level.sum(), _MIN_LEVEL_ROWS)]
    bins = len(common) + bins * (N_BINS - len(common)) // len(bins)
    bins[common] = np.arange(len(common))
    return bins
