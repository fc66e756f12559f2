"""One reader for each kind of file. A reader finds the cells; it does not judge their meaning."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, TypeAlias

import polars as pl

from app.tables.options import Limits, ReadOptions

SKIPPED_ROWS = (
    "Empty rows were skipped, so the answers do not line up with the file's rows; match them by "
    "an id column in `keep`."
)


@dataclass(frozen=True)
class Source:
    stream: BinaryIO  # Seekable and unzipped.
    options: ReadOptions
    limits: Limits
    # Whether the table is held in memory as a whole. If not, it is scored a batch at a time, and
    # CSV cells stay text so that they can be copied to the answer as they were spelled.
    whole: bool


# A reader gives at least one frame, and notes in its `Reading` how it found the cells.
Batches: TypeAlias = Iterator[pl.DataFrame]
