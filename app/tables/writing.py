"""Writing tables of answers as CSV or Parquet, a batch at a time."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import polars as pl

_ROW_GROUP_CELLS = 1_000_000  # a row group is held in memory
_FORMULA = r"^(?:[\t\r]|\s*[-+=@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}])"
# Signed numbers and lone signs, which are common as labels, run nothing.
_HARMLESS = r"^ *[-+](?:[0-9.,]+(?:[eE][-+]?[0-9]+)?)? *$"


def write_csv(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    for index, frame in enumerate(frames):
        if index == 0:
            header = pl.DataFrame([_as_text(pl.Series(frame.columns))]).transpose()
            file.write(header.write_csv(include_header=False).encode())
        safe = pl.DataFrame([_as_text(cells.alias(str(at))) for at, cells in enumerate(frame)])
        file.write(safe.write_csv(include_header=False).encode())


def _as_text(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if cells.dtype == pl.Datetime:
        return cells.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    if cells.dtype == pl.List:  # as a JSON array
        objects = cells.to_frame("list").to_struct(cells.name).struct.json_encode()
        return objects.str.strip_prefix('{"list":').str.strip_suffix("}")
    if cells.dtype != pl.String:
        return cells
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_HARMLESS)
    return ("'" + cells).zip_with(is_formula.fill_null(False), cells).rename(cells.name)


def write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO, scratch: Path) -> None:
    """Several batches wait on the disk, since a column's type is known only after the last."""
    first, second = next(frames := iter(frames)), next(frames, None)
    if second is None:
        first.write_parquet(file)
        return
    with TemporaryDirectory(dir=scratch) as folder:
        parts = []
        for index, frame in enumerate(chain([first, second], frames)):
            frame.write_ipc(path := Path(folder) / f"{index}.arrow")
            parts.append(pl.scan_ipc(path, glob=False))
        joined = pl.concat(parts, how="vertical_relaxed", parallel=False)
        joined.sink_parquet(file, row_group_size=_ROW_GROUP_CELLS // first.width + 1)
