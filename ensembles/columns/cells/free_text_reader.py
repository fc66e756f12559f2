"""A cell of free text: its length is the feature's value, and its words go to a transform."""

import numpy as np
import polars as pl

from ensembles.arrays import Bools, Floats
from ensembles.columns.cells import MISSING, UNREADABLE
from ensembles.columns.cells.text import MARKERS, MAX_CELL_LENGTH, level_of

_FEW_CELLS = 100  # Fewer are read sooner one by one.


def text_of(cell: object) -> str:
    """What is read of a cell: the start of a very long one, and nothing of a missing one."""
    return level_of(cell[:MAX_CELL_LENGTH] if isinstance(cell, str) else cell) or ""


def plain_texts(cells: pl.Series) -> Bools:
    """Marks cells that are ASCII and that `text_of` leaves as they are. It may miss some."""
    if cells.dtype != pl.String or len(cells) < _FEW_CELLS:
        return np.zeros(len(cells), bool)
    cell = pl.first()
    is_plain = cell.str.contains("^[A-Za-z][[:ascii:]]*[[:graph:]]$") & ~cell.is_in(MARKERS)
    is_plain &= cell.str.len_bytes() <= MAX_CELL_LENGTH
    return cells.to_frame().select(is_plain.fill_null(False)).to_series().to_numpy()


class FreeTextReader:
    def read(self, cell: object) -> float:
        if isinstance(cell, list | dict | bytes):
            return UNREADABLE
        return len(text_of(cell)) or MISSING

    def read_column(self, cells: pl.Series) -> Floats:
        lengths, is_plain = np.empty(len(cells)), plain_texts(cells)
        if is_plain.any():
            lengths[is_plain] = cells.filter(is_plain).str.len_bytes().to_numpy()
            cells = cells.filter(~is_plain)
        # A series iterates in pieces, whereas `to_list` would hold the GIL for all of it.
        lengths[~is_plain] = np.fromiter(map(self.read, cells), np.float64, len(cells))
        return lengths
