"""A model's rounds, rules and trees as JSON, in the user's own names."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ensembles.model.additive import MISSING, SLOPE, SQUARE, Additive
from ensembles.model.base import Model
from ensembles.model.committee import Committee
from ensembles.model.networks import Networks
from ensembles.model.output_codes import OutputCodeModel
from ensembles.model.stack import Stack
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.model.tree_text import Names, TreeReader, set_text
from ensembles.model.vote import Vote

__all__ = ["Names", "describe_round", "describe_tree"]

MAX_NODES = 50_000
_ALWAYS = ("error", "alpha", "train_error", "validation_error", "error_bound")
_SHOWN_TERMS = 4


def describe_round(model: Model, index: int, names: Names, tree: bool = False) -> dict[str, Any]:
    """The round at `index` (from 0): its history, its root's split, its rule and maybe its tree."""
    history = {name: float(values[index]) for name, values in model.history.items()}
    entries = {name: value if math.isfinite(value) else None for name, value in history.items()}
    reader = _reader(model, index, names)
    described = dict.fromkeys(("round", *_ALWAYS)) | entries
    return described | {
        "round": index + 1,
        "split": reader.root_split() if reader else None,
        "rule": _rule(model, index, names),
        **({"tree": reader.tree(MAX_NODES) if reader else None} if tree else {}),
    }


def describe_tree(
    model: Model, index: int, names: Names, max_nodes: int = MAX_NODES
) -> dict[str, Any] | None:
    """The top of a round's tree, or None where the round's member is not a tree."""
    reader = _reader(model, index, names)
    return reader.tree(max_nodes) if reader else None


def _reader(model: Model, index: int, names: Names) -> TreeReader | None:
    if isinstance(model, TreeEnsemble):
        return TreeReader(model, index, names)
    if (
        isinstance(model, Committee | Stack | OutputCodeModel)
        and model.members[index].n_rounds == 1
    ):
        return _reader(model.members[index], 0, _member_names(model, names))
    return None


def _member_names(model: Model, names: Names) -> Names:
    return names._replace(classes=(0, 1)) if isinstance(model, OutputCodeModel) else names


def _rule(model: Model, index: int, names: Names) -> str:
    if isinstance(model, TreeEnsemble):
        return TreeReader(model, index, names).rule()
    if isinstance(model, Additive):
        return _additive_rule(model, names)
    if isinstance(model, Networks):
        widths = ", ".join(map(str, model.sizes[1:-1]))
        return f"a neural network with hidden layers of {widths} units"
    if not isinstance(model, Committee | Stack | OutputCodeModel):
        return "a scikit-learn estimator"
    member = model.members[index]
    rule = f"{member.n_rounds} rounds"
    if member.n_rounds == 1:
        rule = _rule(member, 0, _member_names(model, names))
    if isinstance(model, OutputCodeModel):
        ones, zeros = (_pick(names.classes, model.code[:, index] == bit) for bit in (1, 0))
        return f"{set_text(ones)} (1) against {set_text(zeros)} (0): {rule}"
    return f"{model.names[index]}: {rule}" if isinstance(model, Vote | Stack) else rule


def _additive_rule(model: Additive, names: Names) -> str:
    """Name the columns whose terms move the scores most."""
    starts, is_number = model.layout.starts[:-1], model.layout.n_levels == 0
    sizes = np.ptp(model.terms, axis=1) if model.n_classes else np.abs(model.terms[:, 0])
    if not sizes.any():
        return "the same answer for every row"
    strengths = np.maximum.reduceat(sizes, starts)
    slopes = sizes[starts + SLOPE]
    strengths[is_number] = np.where(slopes > 0, slopes, sizes[starts + MISSING])[is_number]
    strongest = np.argsort(-strengths, kind="stable")[:_SHOWN_TERMS]
    columns = ", ".join(str(names.features[column]) for column in strongest if strengths[column])
    form = "quadratic" if model.terms[starts[is_number] + SQUARE].any() else "linear"
    return f"a {form} score with its largest terms for {columns}"


def _pick(labels: Sequence[Any] | None, chosen: Any) -> list[Any]:
    return [index if labels is None else labels[index] for index in np.flatnonzero(chosen).tolist()]
