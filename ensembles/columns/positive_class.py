"""Which of two classes is the event that thresholds, costs, precision and recall refer to."""

from collections.abc import Sequence

import numpy as np

from ensembles.arrays import Array, Floats
from ensembles.columns.cells.levels import LevelReader
from ensembles.columns.cells.text import fold_level, level_of
from ensembles.columns.errors import TableError, listing, quote
from ensembles.columns.types import Label

_YES = {"1", "true", "t", "yes", "y"}
_NO = {"0", "-1", "false", "f", "no", "n"}


def choose_positive_class(
    classes: Sequence[Label] | None,
    y: Array,
    weight: Floats | None = None,
    requested: Label | None = None,
) -> Label | None:
    """The requested class, else the yes of a yes/no pair, else the rarer. `y` has class indices."""
    if classes is None or len(classes) != 2:
        if requested is not None:
            kind = "is a regression target" if classes is None else f"has {len(classes)} classes"
            raise TableError(f"`positive_class` needs two classes, and the target {kind}; omit it.")
        return None
    if requested is not None:
        index = LevelReader(classes).read(requested)
        if not np.isfinite(index):
            raise TableError(
                f"`positive_class` {quote(requested)} is not a class; use one of "
                f"{listing(classes)}."
            )
        return classes[int(index)]
    words = [fold_level(level_of(label) or "").removeprefix("+") for label in classes]
    for index in (0, 1):
        if words[index] in _YES and words[1 - index] in _NO:
            return classes[index]
    # Rows count before weights, since weights are often there to boost the rare class.
    y = np.asarray(y, np.intp)
    first, second = zip(np.bincount(y, minlength=2), np.bincount(y, weight, 2), strict=True)
    return classes[0 if first < second else 1]
