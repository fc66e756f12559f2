"""Parameters that count columns, moved from one table's columns to another's by name."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from app.errors import InputError
from ensembles.columns.errors import quote
from ensembles.columns.names import match_names
from ensembles.transforms.derived_numbers import Formula


def counts_columns(params: Mapping[str, Any]) -> bool:
    """Whether such a parameter is named at any depth of members."""
    return any(name in str(params) for name in ("derived_features", "monotonic_cst"))


@dataclass
class ColumnMove:
    """Both are the names of a matrix's columns. The new ones take a pass over the table."""

    old: list[str]
    read_new: Callable[[], list[str]]

    def apply(self, params: Mapping[str, Any], only: Collection[str]) -> dict[str, Any]:
        """Those of `params`, which were valid for the old columns, for the new ones."""
        moved = {name: params[name] for name in only}
        if formulas := moved.get("derived_features"):
            moved["derived_features"] = [self._formula(Formula.parse(one)) for one in formulas]
        if directions := moved.get("monotonic_cst"):
            moved["monotonic_cst"] = self._directions(directions)
        # A stack's final estimator sees the table's columns only if they are passed through.
        for name in ("estimator", "final_estimator")[: 1 + bool(params.get("passthrough"))]:
            if member := moved.get(name):
                moved[name] = self._member(member)
        if members := moved.get("estimators"):
            moved["estimators"] = list(map(self._member, members))
        return moved

    def _member(self, member: dict[str, Any]) -> dict[str, Any]:
        params = member.get("params", {})
        return member | {"params": self.apply(params, only=params)} if params else member

    def _formula(self, formula: Formula) -> str:
        left, right = (self._place(at, "derived_features") for at in (formula.left, formula.right))
        return str(Formula(left, formula.operator, right))

    def _directions(self, directions: list[int]) -> list[int]:
        n_scores = len(directions) - len(self.old)  # a final estimator's first columns
        own = enumerate(directions[n_scores:])
        moved = {self._place(at, "monotonic_cst"): direction for at, direction in own if direction}
        return directions[:n_scores] + [moved.get(at, 0) for at in range(len(self._new))]

    def _place(self, at: int, param: str) -> int:
        if (name := self.old[at]) not in self._new_names:
            raise InputError(
                f"The {param} that `from` gives uses {quote(name)}, which is not a feature of "
                "this table; add that column, or give the parameter anew in `params`."
            )
        return self._new.index(self._new_names[name])

    @cached_property
    def _new(self) -> list[str]:
        return self.read_new()

    @cached_property
    def _new_names(self) -> Mapping[str, str]:
        return match_names(self.old, self._new)
