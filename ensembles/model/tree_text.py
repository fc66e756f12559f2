"""One round's trees in the user's own names.

A tree comes as a flat list, breadth first, since JSON nested hundreds deep breaks most readers.
Rows for which a node's condition holds go to its `left`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ensembles.model.nodes import CATEGORY, LEAF, NUMBER, OBLIQUE
from ensembles.model.split_rules import level_sides
from ensembles.model.tree_ensemble import TreeEnsemble
from ensembles.model.trees import threshold_indices

_RULE_DEPTH = 2
_RULE_TREES = 3
_RULE_ITEMS = 5
_ROOT_LEVELS = 100  # in a page of many rounds; the tree lists them all
_TREE_LEVELS = 500_000  # a tree is cut short once it has listed so many


class Names(NamedTuple):
    features: Sequence[str]  # [column]
    levels: Sequence[Sequence[Any] | None]  # [column]: a category's levels, by code
    classes: Sequence[Any] | None


class _Split(NamedTuple):
    fields: dict[str, Any]
    condition: str
    left: int
    right: int
    missing_goes_left: bool


def set_text(items: Sequence[Any]) -> str:
    shown = ", ".join(map(str, items[:_RULE_ITEMS]))
    rest = len(items) - _RULE_ITEMS
    return f"{{{shown} and {rest} more}}" if rest > 0 else f"{{{shown}}}"


class TreeReader:
    def __init__(self, model: TreeEnsemble, index: int, names: Names) -> None:
        self._model, self._trees, self._names = model, model.trees, names
        first, each = index * model.trees_per_round, model.trees_per_round
        *self._roots, self._end = model.trees.roots[first : first + each + 1].tolist()
        # The trees of gradient boosting predict nothing alone: they take a step on the score.
        self._rate = float(model.votes[first]) if model.aggregation == "sum" else None
        self._leaves: dict[int, dict[str, Any]] = {}

    def root_split(self) -> dict[str, Any] | None:
        if (split := self._split(self._roots[0])) is None:
            return None
        if "levels" in split.fields:
            levels = split.fields["levels"]
            return split.fields | {"levels": levels[:_ROOT_LEVELS], "n_levels": len(levels)}
        return split.fields

    def rule(self) -> str:
        """The top of the tree on one line, with "..." for what lies deeper."""
        if len(self._roots) == 1:
            return self._text(self._roots[0], _RULE_DEPTH)
        rules = [self._text(root, 1) for root in self._roots[:_RULE_TREES]]
        if self._model.trees_in_turn > 1:
            rules = [f"{self._label(output)}: {rule}" for output, rule in enumerate(rules)]
        return "; ".join(rules + ["..."] * (len(self._roots) > _RULE_TREES))

    def tree(self, max_nodes: int) -> dict[str, Any]:
        queue, nodes, n_levels = list(self._roots), [], 0
        for position, at in enumerate(queue):
            node: dict[str, Any] = {"id": position, "cover": round(self._trees.cover.item(at), 9)}
            if (split := self._split(at)) is None:
                nodes.append(node | self._leaf(at))
                continue
            n_levels += len(split.fields.get("levels", ()))
            node |= split.fields
            node["condition"] = split.condition
            node["missing"] = "left" if split.missing_goes_left else "right"
            node["left"] = node["right"] = None
            if len(queue) + 2 <= max_nodes and n_levels <= _TREE_LEVELS:
                node["left"], node["right"] = len(queue), len(queue) + 1
                queue += split.left, split.right
            nodes.append(node)
        n_nodes = self._end - self._roots[0]
        return {
            "roots": list(range(len(self._roots))),
            "n_nodes": n_nodes,
            "truncated": len(nodes) < n_nodes,
            "nodes": nodes,
        }

    def _text(self, at: int, depth: int, *, inner: bool = False) -> str:
        if self._trees.nodes.item(at)[-1] == LEAF:
            prediction = self._leaf(at)["prediction"]
            if self._rate is not None:
                return " ".join(f"{step:+.4g}" for step in self._leaf(at)["value"][:_RULE_ITEMS])
            return str(prediction) if self._model.n_classes else f"{prediction:.6g}"
        if not depth or (split := self._split(at)) is None:
            return "..."
        left, right = (self._text(one, depth - 1, inner=True) for one in (split.left, split.right))
        text = f"{split.condition} -> {left}, else {right}"
        return f"({text})" if inner else text

    def _leaf(self, at: int) -> dict[str, Any]:
        row = self._trees.nodes.item(at)[0]
        if row not in self._leaves:
            value = self._trees.values[row].tolist()
            if self._rate is not None or not self._model.n_classes:
                value = [one * (self._rate or 1.0) for one in value]
                prediction = value[0]
            elif len(value) > 1:
                prediction = self._label(value.index(max(value)))
            elif self._model.link == "identity":
                value, prediction = [1 - value[0], value[0]], self._label(value[0] > 0.5)
            else:
                prediction = self._label(value[0] > 0)
            self._leaves[row] = {"prediction": prediction, "value": value}
        return self._leaves[row]

    def _label(self, index: int) -> Any:
        return int(index) if self._names.classes is None else self._names.classes[index]

    def _split(self, at: int) -> _Split | None:
        left, column, listed, kind = self._trees.nodes.item(at)
        if kind == LEAF:
            return None
        if kind == CATEGORY:
            return self._category(at, column, listed, left)
        if kind == OBLIQUE:
            return self._oblique(at, left)
        name = self._names.features[column]
        edge = self._trees.thresholds.item(threshold_indices(self._trees, at))
        threshold = edge if math.isfinite(edge) else None
        condition = f"{name} is not missing" if edge == math.inf else f"{name} <= {_exact(edge)}"
        if column in self._model.zero_as_missing:
            condition += " (0 is missing)"
        fields = {"feature": name, "threshold": threshold}
        return _Split(fields, condition, left, left + 1, kind == NUMBER)

    def _category(self, at: int, column: int, listed: int, left: int) -> _Split:
        """List the levels of the side that has fewer, and call that side the left."""
        name, n_levels = self._names.features[column], self._trees.n_levels.item(column)
        bits = level_sides(self._trees.level_sets[self._trees.detail[at] :], listed, n_levels)
        side = int(2 * np.count_nonzero(bits[1:]) < n_levels)
        labels = self._names.levels[column] or range(n_levels)
        codes = np.flatnonzero(bits[1 : 1 + len(labels)] == side)
        levels = [labels[code] for code in codes.tolist()]
        condition = f"{name} in {set_text(levels)}" if levels else f"{name} is missing"
        fields = {"feature": name, "threshold": None, "levels": levels}
        return _Split(fields, condition, left + side, left + 1 - side, bits[0] == side)

    def _oblique(self, at: int, left: int) -> _Split:
        split = self._trees.detail[at]
        *weights, threshold = self._trees.oblique_weights[split].tolist()
        columns = self._trees.oblique_columns[split].tolist()
        terms = [
            {
                "feature": self._names.features[column],
                "weight": weight,
                "center": self._trees.centers.item(column),
            }
            for column, weight in zip(columns, weights, strict=True)
        ]
        text = " ".join(f"{t['weight']:+.4g} ({t['feature']} {-t['center']:+.4g})" for t in terms)
        fields = {"feature": text, "threshold": threshold, "terms": terms}
        # A missing value counts as its column's center, so a row of them has the value 0.
        return _Split(fields, f"{text} <= {_exact(threshold)}", left, left + 1, threshold >= 0)


def _exact(number: float) -> str:
    """The shortest text that reads back as this very number."""
    return repr(number).removesuffix(".0")
