"""A `SourceModel` as a `Pipeline` that gives the same answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ensembles.arrays import Floats, Ints
from ensembles.columns.cells.levels import OTHER_CODES, CodeRule
from ensembles.columns.cells.text import MAX_CELL_LENGTH, level_of
from ensembles.columns.errors import listing, quote
from ensembles.columns.feature import Feature
from ensembles.columns.names import find_columns
from ensembles.errors import ModelFileError, ParameterError
from ensembles.interop.layout import join, lay_out
from ensembles.interop.naming import Naming
from ensembles.interop.source import Budget, SourceColumn, SourceModel, SourceTree, check
from ensembles.model.nodes import MAX_LEVELS
from ensembles.model.pipeline import Pipeline
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.transforms.preprocessor import Preprocessor

_LEVEL_BYTES = 500
_MAX_SCORE = 1e300


def convert(
    source: SourceModel, naming: Naming, rounds: int | None = None, budget: Budget | None = None
) -> Pipeline:
    """The model's first `rounds` rounds: by default up to its best one."""
    budget, warnings = budget or Budget(), list[str]()
    n_rounds = _kept_rounds(source, rounds, warnings)
    n_trees = n_rounds * len(source.trees) // len(source.factors)
    joined, roots = join(source.trees[:n_trees])
    split_columns = joined.column[joined.left >= 0]
    check(
        ((split_columns >= 0) & (split_columns < len(source.columns))).all(), "a column is unknown"
    )
    features, joined = _features(source, joined, naming, budget)
    if coded := [feature.name for feature in features if feature.code_rule]:
        warnings.append(
            f"The file has no names for the categories of {listing(coded)}, so send their codes, "
            "or import it with `levels`."
        )
    votes = np.ones(n_trees) if source.votes is None else source.votes[:n_trees]
    n_levels = np.array([len(feature.levels) for feature in features])
    trees = lay_out(joined, roots, votes, n_levels, source, budget)
    highest = np.abs(trees.values).max() * np.abs(votes).sum() + np.abs(source.base).max()
    check(highest * np.abs(source.factors).max() < _MAX_SCORE, "its scores are not finite")
    model = TreeEnsemble(
        n_features=len(features),
        n_classes=source.n_classes,
        link=source.link,
        aggregation=source.aggregation,
        base=source.base,
        factors=source.factors[:n_rounds],
        trees=trees,
        importances=_importances(joined, len(features)),
        zero_as_missing=tuple(at for at in source.zero_as_missing if not n_levels[at]),
    )
    classes = source.classes or list(range(source.n_classes)) or None
    params = {"library": source.library, "objective": source.objective_name}
    params |= {name: one for name, one in source.objective._asdict().items() if one is not None}
    summary = {"params": params, "warnings": warnings}
    metadata = {"summary": summary, "diagnostics": {"importances": model.importances.tolist()}}
    return Pipeline(Preprocessor(naming.schema(features, classes)), model, metadata=metadata)


def _kept_rounds(source: SourceModel, rounds: int | None, warnings: list[str]) -> int:
    n_rounds, best = len(source.factors), source.best_round
    if rounds is not None and not 1 <= rounds <= n_rounds:
        raise ParameterError(f"`rounds` must be from 1 to {n_rounds:,}, the file's number.")
    if rounds is None and best is not None and 1 <= best < n_rounds:
        warnings.append(
            f"Early stopping found round {best:,} the best, so the later ones were left out; to "
            f"keep them, import with `rounds` set to {n_rounds}."
        )
        return best
    return rounds or n_rounds


def _features(
    source: SourceModel, joined: SourceTree, naming: Naming, budget: Budget
) -> tuple[list[Feature], SourceTree]:
    """The features, and the trees with each listed code replaced by its place among the levels."""
    own = [column.name or f"x{at}" for at, column in enumerate(source.columns)]
    names = naming.column_names(own)
    named = find_columns(list(naming.levels), names, "levels")
    given = dict(zip(named, naming.levels.values(), strict=True))
    is_split = joined.left >= 0
    as_category = set(np.unique(joined.column[is_split & joined.is_category]).tolist())
    as_number = set(np.unique(joined.column[is_split & ~joined.is_category]).tolist())
    check((joined.listed_codes >= 0).all(), "a category's code is negative")
    listed_columns = joined.column[joined.listed_nodes]
    order = np.argsort(listed_columns, kind="stable")
    by_column = np.split(order, np.searchsorted(listed_columns[order], range(1, len(names))))

    features, places = [], joined.listed_codes.copy()
    for at, (name, column, listed) in enumerate(zip(names, source.columns, by_column, strict=True)):
        codes, levels = places[listed], given.get(name, column.levels)
        if levels is None and column.why_levels_are_needed:
            raise ModelFileError(
                f"{column.why_levels_are_needed}; give those of {quote(name)} in `levels`, in the "
                "order of the data frame's `cat.categories`."
            )
        if levels is not None:
            features.append(_named_category(name, levels, column, codes))
        elif column.is_category or at in as_category:
            check(at not in as_number, "a column is split as a number and as a category")
            known = np.union1d(column.codes, codes)
            places[listed] = np.searchsorted(known, codes)
            features.append(_coded_category(name, known, source.code_rule))
        else:
            features.append(Feature(name=name, type="number", takes_booleans=True))
        budget.add(_LEVEL_BYTES * (1 + len(features[-1].levels)))
    return features, joined._replace(listed_codes=places)


def _named_category(name: str, levels: Sequence[Any], column: SourceColumn, codes: Ints) -> Feature:
    n_needed = 1 + max(codes.max(initial=0), column.codes.max(initial=0))
    if len(levels) < n_needed:
        raise ParameterError(
            f"The model knows {n_needed:,} or more categories of {quote(name)}, and "
            f"{len(levels):,} have names; give one for each code in `levels`."
        )
    _check_count(name, len(levels))
    names = [level if isinstance(level, str) else level_of(level) or "" for level in levels]
    if len(set(names)) < len(names) or max(map(len, names)) > MAX_CELL_LENGTH:
        raise ParameterError(
            f"The categories of {quote(name)} repeat a name, or have one of over "
            f"{MAX_CELL_LENGTH:,} characters; give others in `levels`."
        )
    return Feature(name=name, type="category", levels=names, exact_codes=True)


def _coded_category(name: str, codes: Ints, rule: CodeRule | None) -> Feature:
    _check_count(name, len(codes) + 1)
    levels = list(map(str, codes.tolist())) or ["0"]
    if rule == "xgboost":
        levels.append(OTHER_CODES)
    return Feature(name=name, type="category", levels=levels, code_rule=rule)


def _check_count(name: str, n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise ModelFileError(
            f"{quote(name)} has more categories than the limit of {MAX_LEVELS:,}; train with the "
            "rare ones grouped."
        )


def _importances(joined: SourceTree, n_columns: int) -> Floats:
    is_split = joined.left >= 0
    gains = np.nan_to_num(joined.gain[is_split]).clip(0, 1e200)
    totals = np.bincount(joined.column[is_split], gains, n_columns).astype(np.float64)
    return totals / (totals.sum() or 1.0)
