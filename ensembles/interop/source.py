"""Another library's model, as its reader hands it to `conversion`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ensembles.arrays import Array, Bools, Floats, Ints
from ensembles.columns.cells.levels import CodeRule
from ensembles.columns.types import Label
from ensembles.errors import ModelFileError
from ensembles.model.ensemble import Aggregation
from ensembles.model.links import Link
from ensembles.model.nodes import MAX_COLUMNS, MAX_LEVELS
from ensembles.objective import MEAN, Objective

NO_CODES = np.empty(0, np.int64)
TREE_BYTES = 2000  # of a `SourceTree`'s Python objects
NODE_BYTES = 250  # at the peak of a conversion
CODE_BYTES = 100  # likewise, for each category that a split lists


class SourceTree(NamedTuple):
    """Arrays [node], with the root first. Nothing in them has been checked."""

    left: Ints  # -1 at a leaf
    right: Ints
    column: Ints
    threshold: Floats  # a number goes left when it is at most this
    missing_goes_left: Bools
    is_category: Bools
    cover: Floats  # the weight by which the library's own SHAP values average
    gain: Floats
    values: Floats  # [node, width], read at leaves
    listed_nodes: Ints = NO_CODES  # with the next, pairs of a category's split and a code it lists
    listed_codes: Ints = NO_CODES


@dataclass
class SourceColumn:
    name: str | None = None
    is_category: bool = False
    levels: Sequence[Any] | None = None  # the category that each code stands for, if that is known
    codes: Ints = field(default_factory=NO_CODES.copy)  # those seen in training, if that is known
    why_levels_are_needed: str | None = None  # the model was trained on names that the file lost


@dataclass(kw_only=True)
class SourceModel:
    """The trees are in the order of `TreeEnsemble`: by round, and taking the outputs in turn."""

    library: str
    objective_name: str
    columns: list[SourceColumn]
    trees: list[SourceTree]
    base: Floats  # [width]
    factors: Floats  # [round]
    link: Link
    n_classes: int = 0
    classes: Sequence[Label] | None = None
    aggregation: Aggregation = "sum"
    objective: Objective = MEAN
    votes: Floats | None = None  # [tree], by default 1
    best_round: int | None = None
    listed_go_left: bool = True
    code_rule: CodeRule | None = None
    zero_as_missing: Sequence[int] = ()  # columns


class Budget:
    """Tells `reserve` the memory that an import needs, before it is allocated. That may raise."""

    def __init__(self, reserve: Callable[[int], None] = lambda n_bytes: None) -> None:
        self._reserve, self._total, self._reserved = reserve, 0, 0

    def add(self, n_bytes: int) -> None:
        self._total += int(n_bytes)
        if self._total > self._reserved:
            self._reserved = self._total + 2**20
            self._reserve(self._reserved)


class MalformedError(ValueError):
    """A file is not what its library writes. The argument is a clause that says how."""


def check(condition: object, fault: str) -> None:
    if not condition:
        raise MalformedError(fault)


def unsupported(what: str, remedy: str) -> ModelFileError:
    return ModelFileError(f"{what}, which cannot be reproduced exactly here; {remedy}.")


def check_size(n_columns: int, n_outputs: int, n_trees: int) -> None:
    check(n_columns > 0 and n_outputs > 0, "it has no columns or no outputs")
    if not n_trees:
        raise ModelFileError("The model has no trees; train it before you save it.")
    if n_columns > MAX_COLUMNS or n_outputs > MAX_LEVELS:
        raise ModelFileError(
            f"The model is over the limit of {MAX_COLUMNS:,} columns or {MAX_LEVELS:,} classes; "
            "train one with fewer."
        )


def json_bytes(text: bytes) -> int:
    """The most that JSON takes as Python objects."""
    n_containers = sum(map(text.count, (b"[", b"{", b'"')))
    return (2 if text.isascii() else 8) * len(text) + 40 * text.count(b",") + 200 * n_containers


def float32_limits(thresholds: Array) -> Floats:
    """For each float32 threshold t, the largest float64 x for which `float32(x) <= t`.

    That is the midpoint between t and the next float32, or just below it if the midpoint rounds up.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        above = np.nextafter(thresholds, np.float32(np.inf))
        middle = (thresholds.astype(np.float64) + above) / 2
        rounds_down = middle.astype(np.float32) == thresholds
    return np.where(rounds_down, middle, np.nextafter(middle, -np.inf))


def bitset_members(words: Array) -> Ints:
    """The places of the set bits in a row of uint32 words."""
    bits = np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little")
    return np.flatnonzero(bits)


def as_one_score(trees: list[SourceTree], base: Floats) -> tuple[list[SourceTree], Floats]:
    """A softmax over two scores is the logistic function of their difference."""
    if trees[0].values.shape[1] == 2:
        return [tree._replace(values=np.diff(tree.values)) for tree in trees], np.diff(base)
    signed = [
        tree if index % 2 else tree._replace(values=-tree.values)
        for index, tree in enumerate(trees)
    ]
    return signed, np.diff(base)
