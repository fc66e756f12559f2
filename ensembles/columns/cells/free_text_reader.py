"""A cell of free text: its length is the feature's value, and its words go to a transform."""

import numpy as np
import polars as pl

from ensembles.arrays import Floats
from ensembles.columns.cells import MISSING, UNREADABLE
from ensembles.columns.cells.text import MAX_CELL_LENGTH, level_of


def text_of(cell: object) -> str:
    """What is read of a cell: the start of a very long one, and nothing of a missing one."""
    return level_of(cell[:MAX_CELL_LENGTH] if isinstance(cell, str) else cell) or ""


class FreeTextReader:
    def read(self, cell: object) -> float:
        if isinstance(cell, list | dict | bytes):
            return UNREADABLE
        return len(text_of(cell)) or MISSING

    def read_column(self, cells: pl.Series) -> Floats:
        # A series iterates in pieces, whereas `to_list` would hold the GIL for all of it.
        return np.fromiter(map(self.read, cells), np.float64, len(cells))
