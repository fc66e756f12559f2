"""Two columns of a model's training rows as a plane to draw on."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from app.web.plots.canvas import check_drawable, label_categories, text
from ensembles.arrays import Bools, Floats

CELLS = 110
_MOST_LEVELS = 12
_TAIL = 0.005


class Axis(NamedTuple):
    """`values` are the column's at the middles of equal cells between the `limits`."""

    name: str
    values: Floats
    limits: tuple[float, float]
    levels: list[str] | None
    is_whole: bool = False

    @classmethod
    def of(cls, name: str, cells: Floats, levels: Sequence[str] | None) -> Self:
        present = cells[~np.isnan(cells)]
        present = present if len(present) else np.zeros(1)
        if levels:
            counts = np.bincount(present.astype(np.int64))
            codes = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
            shown = [levels[code] for code in codes]
            return cls(name, codes.astype(np.float64), (-0.5, len(codes) - 0.5), shown)
        # A few far values would squeeze all the others into a corner.
        low, high = np.quantile(present, [_TAIL, 1 - _TAIL], method="nearest")
        if low == high:
            low, high = present.min(), present.max()
        check_drawable(name, np.array([low, high]))
        is_whole = bool((present % 1 == 0).all())
        margin = max(0.05 * (high - low or abs(low)), 0.5 * is_whole)
        low, high = low - margin, high + margin
        values = low + (np.arange(CELLS) + 0.5) / CELLS * (high - low)
        return cls(name, values, (low, high), None, is_whole)

    def places(self, cells: Floats, jitter: Floats) -> Floats:
        """Where rows stand, or NaN. `jitter` spreads those of one level or whole number."""
        if self.levels is None:
            return cells + jitter * self.is_whole
        is_shown = np.isin(cells, self.values)
        return np.where(is_shown, np.searchsorted(self.values, cells) + jitter, np.nan)

    def label(self, axes: Axes, side: str) -> None:
        axes.set(**{f"{side}label": text(self.name, 36), f"{side}lim": self.limits})
        if self.levels:
            label_categories(axes, side, self.levels)
        else:
            getattr(axes, f"{side}axis").set_major_locator(
                MaxNLocator(6, integer=self.is_whole, steps=[1, 2, 5])
            )


def typical_row(X: Floats, is_category: Bools) -> Floats:
    """Each column's median, or its commonest level."""
    row = np.full(X.shape[1], np.nan)
    for column, cells in enumerate(X.T):
        if len(present := cells[~np.isnan(cells)]) == 0:
            continue
        if is_category[column]:
            row[column] = np.bincount(present.astype(np.int64)).argmax()
        else:
            row[column] = np.quantile(present, 0.5, method="nearest")
    return row
