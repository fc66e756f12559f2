"""Joining the batches of a table, whose columns may differ in type."""

from collections import defaultdict

import polars as pl

from ensembles.columns.cells.numbers import EXACT_BELOW
from ensembles.columns.series import as_text


def memory_of(frame: pl.DataFrame) -> int:
    """The frame's bytes, with the two copies of its text that hashing and storing it make."""
    texts = [cells for cells in frame if cells.dtype in (pl.String, pl.Binary)]
    n_text_bytes = sum(cells.estimated_size() for cells in texts)
    return int(3 * n_text_bytes) + 8 * frame.height * (frame.width + len(texts))


def stack(frames: list[pl.DataFrame], from_text: bool) -> pl.DataFrame:
    """One frame. A column whose batches hold different kinds of cells becomes text.

    `from_text` says that the numbers were parsed from text, and so go back to that spelling.
    """
    if all(frame.schema == frames[0].schema for frame in frames[1:]):
        return pl.concat(frames, rechunk=False)
    parts = defaultdict(list)
    for frame in frames:
        for cells in frame:
            parts[cells.name].append(cells)
    dtypes = {name: _common_type(column) for name, column in parts.items()}
    alike = [
        pl.DataFrame([_cast(cells, dtypes[cells.name], from_text) for cells in frame])
        for frame in frames
    ]
    return pl.concat(alike, how="diagonal", rechunk=False)


def _common_type(parts: list[pl.Series]) -> pl.DataType:
    parts = [cells for cells in parts if cells.count()] or parts[:1]
    dtypes = {cells.dtype for cells in parts}
    if len(dtypes) == 1:
        return parts[0].dtype
    if dtypes == {pl.Int64(), pl.Float64()} and all(
        cells.is_between(-EXACT_BELOW, EXACT_BELOW).all()
        for cells in parts
        if cells.dtype == pl.Int64
    ):
        return pl.Float64()
    return pl.Binary() if pl.Binary() in dtypes else pl.String()


def _cast(cells: pl.Series, dtype: pl.DataType, from_text: bool) -> pl.Series:
    if cells.dtype == dtype:
        return cells
    if not cells.count():
        return pl.Series(cells.name, dtype=dtype).clear(len(cells))
    if dtype != pl.Float64 and cells.dtype != pl.String and not from_text:
        texts = [None if cell is None else as_text(cell) for cell in cells.to_list()]
        cells = pl.Series(cells.name, texts, pl.String)
    return cells.cast(dtype)
