"""What is wrong or doubtful about new rows: absent columns, bad cells and unseen categories."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ensembles.arrays import Floats
from ensembles.columns.cells import UNSEEN, UNSEEN_AS_MISSING
from ensembles.columns.cells.text import level_of
from ensembles.columns.errors import MAX_CELL_ERRORS, CellError, TableError, listing, quote
from ensembles.columns.feature import Feature
from ensembles.columns.names import match_names, with_nearest
from ensembles.columns.table import Table

_MOST_UNSEEN = 1_000
_MOST_NAMED = 5


class EncodingReport:
    def __init__(self, features: Sequence[Feature]) -> None:
        self.features = features
        self.absent: dict[str, None] = {}
        self.notes: list[str] = []
        self.first_row = 1  # The number of the first JSON row at hand.
        self._unseen: dict[str, dict[str | None, None]] = defaultdict(dict)

    @property
    def warnings(self) -> list[str]:
        absent = [f"Absent columns were treated as missing: {listing(self.absent)}."]
        return (
            (absent if self.absent else [])
            + self.notes
            + [
                f"Unseen categories of {name} were treated as missing: {listing(levels)}."
                for name, levels in self._unseen.items()
            ]
        )

    def match(self, present: Sequence[str], allow_missing: bool) -> list[str | None]:
        """For each feature, the name under which it was sent."""
        wanted = [feature.name for feature in self.features]
        found = match_names(wanted, present)
        absent = [name for name in wanted if name not in found]
        if absent and not allow_missing:
            used = set(found.values())
            spare = [name for name in present if name not in used] or present
            named = ", ".join(with_nearest(name, spare) for name in absent[:_MOST_NAMED])
            more = f" and {len(absent) - _MOST_NAMED:,} more" if absent[_MOST_NAMED:] else ""
            raise TableError(
                f"The rows lack the column {named}{more}; send it, or set `allow_missing` to "
                "treat it as missing."
            )
        self.absent |= dict.fromkeys(absent)
        return [found.get(name) for name in wanted]

    def resolve(
        self, values: Floats, cell_at: Callable[[int, int], object], table: Table | None = None
    ) -> None:
        """Raise for the cells marked as unreadable, and make the unseen categories missing."""
        is_category = np.array([feature.type == "category" for feature in self.features])
        unseen = (values == UNSEEN) & is_category
        if faults := np.argwhere(np.isinf(values) & ~unseen)[:MAX_CELL_ERRORS].tolist():
            errors = [
                CellError(
                    table.row_number(row) if table else self.first_row + row,
                    self.features[column].name,
                    self.features[column].explain(cell_at(row, column)),
                )
                for row, column in faults
            ]
            raise TableError(
                f"In row {errors[0].row} of column {quote(errors[0].column)}, {errors[0].message}; "
                "correct the cell or leave it empty"
                f"{table.skip_rows_advice(faults[0][0]) if table else ''}.",
                errors,
            )
        for column in np.flatnonzero(unseen.any(axis=0)).tolist():
            levels = self._unseen[self.features[column].name]
            for row in np.flatnonzero(unseen[:, column])[: _MOST_UNSEEN - len(levels)].tolist():
                levels[level_of(cell_at(row, column))] = None
        values[unseen] = UNSEEN_AS_MISSING
