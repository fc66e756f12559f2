"""One reader for each file format. A reader finds the cells and does not interpret them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, TypeAlias

import polars as pl

from app.tables.options import Limits, ReadOptions
from ensembles.columns.errors import TableError

FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet, Arrow, xlsx, xlsb, xls or ods"
SKIPPED_ROWS = (
    "Empty rows were skipped, so the answers do not line up with the file's rows; match them by "
    "an id column in `keep`."
)


@dataclass(frozen=True)
class Source:
    stream: BinaryIO  # Seekable and decompressed. For a binary format, a file or a BytesIO.
    options: ReadOptions
    limits: Limits
    # Whether the table is held in memory as a whole. If not, it is scored a batch at a time, and
    # CSV cells stay text so that they can be copied to the answer as they were spelled.
    whole: bool
    text_column: str | None = None  # A CSV column that stays text, even if it looks like numbers.


# A reader yields at least one frame, and records in its `Reading` how it found the cells.
Batches: TypeAlias = Iterator[pl.DataFrame]


def unsupported(cause: str) -> TableError:
    return TableError(f"The file is not a table in a supported format ({cause}); send {FORMATS}.")
