"""What an operator and a caller can say about a table."""

import io
from typing import Literal

from pydantic import BaseModel, Field, field_validator

from ensembles.columns.errors import LimitError
from ensembles.columns.types import ColumnType, DateOrder, Label, Task

HEAD_ROWS = 200


class Limits(BaseModel):
    max_unpacked_bytes: int = Field(4 * 2**30, gt=0, description="Size of a file once unpacked.")
    max_rows: int = Field(20_000_000, gt=0, description="Rows of a table.")
    max_columns: int = Field(10_000, gt=0, description="Columns of a table.")
    max_cells: int = Field(500_000_000, gt=0, description="Rows times columns held in memory.")
    max_row_bytes: int = Field(16 * 2**20, gt=0, description="Length of a line of a text file.")
    max_classes: int = Field(1_000, gt=1, description="Classes of a target.")
    max_nesting: int = Field(32, gt=0, description="Depth of lists and objects inside a cell.")

    def reserve(self, part: str, n_bytes: int) -> None:
        """Declare how much memory the named part of the work is about to hold. It may refuse."""

    def checkpoint(self) -> None:
        """Called between pieces of long work. It raises if the work is no longer wanted."""

    def enforce(self, limit: str, amount: int, what: str) -> None:
        """Refuse `amount` if it is past the named limit."""
        most = getattr(self, limit)
        if amount > most:
            raise LimitError(
                f"The table has more than {most:,} {what}; send a smaller one, or raise "
                f"STUMPERY_{limit.upper()}."
            )

    def enforce_size(self, n_bytes: int) -> None:
        self.enforce("max_unpacked_bytes", n_bytes, "bytes when unpacked")

    def enforce_lines(self, n_lines: int) -> None:
        """A check before parsing, which leaves room for titles and empty lines."""
        self.enforce("max_rows", (n_lines - HEAD_ROWS) // 2, "rows")

    def enforce_shape(self, n_rows: int, n_columns: int) -> None:
        is_within = n_rows <= self.max_rows and n_columns <= self.max_columns
        if is_within and n_rows * n_columns <= self.max_cells:  # every prediction asks
            return
        self.enforce("max_rows", n_rows, "rows")
        self.enforce("max_columns", n_columns, "columns")
        self.enforce("max_cells", n_rows * n_columns, "cells")


class ReadOptions(BaseModel):
    """Each field overrides something that is otherwise detected."""

    columns: list[str] | None = Field(
        None, description="Column names: of rows sent as arrays, or in place of a file's header."
    )
    separator: str | None = Field(
        None, pattern=r"^[\t !#-/:-@\[-`{-~]$", description="The character between cells."
    )
    encoding: str | None = Field(None, description="Of a text file, such as `cp1252`.")
    sheet: str | None = Field(None, description="The name of the workbook's sheet to read.")
    header_row: int | None = Field(
        None, ge=0, le=HEAD_ROWS // 2, description="The row with the column names; 0 for none."
    )
    skip_rows: int | None = Field(
        None, ge=0, le=HEAD_ROWS // 4, description="Rows to drop below the header, such as units."
    )
    skip_footer: int | None = Field(
        None, ge=0, le=1_000, description="Rows to drop at the end, such as totals."
    )
    totals: Literal["drop", "keep"] | None = Field(
        None, description="What to do with rows that are labelled as totals or subtotals."
    )
    orient: Literal["columns", "index"] | None = Field(
        None, description="Whether the keys of a JSON object of objects name columns or rows."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark, for numbers such as `1,234` that read both ways."
    )
    date_order: DateOrder | None = Field(
        None, description="For dates such as `01/02/2024` that read both ways."
    )

    @field_validator("encoding")
    @classmethod
    def _is_text_encoding(cls, name: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError("not a known text encoding, such as utf-8 or cp1252") from None
        return name


class Roles(BaseModel):
    """What the columns are for."""

    target: str = Field(description="The column to predict.")
    task: Task | None = Field(None, description="Inferred from the target when absent.")
    positive_class: Label | None = Field(
        None,
        description="Of two classes, the event that thresholds, costs, precision and recall refer "
        "to. By default `1`, `true` or `yes` in such a pair, else the rarer class.",
    )
    ignore: list[str] = Field([], description="Columns to leave out.")
    column_types: dict[str, ColumnType] = Field(
        {}, description="Types that override the detected ones. A column named here is kept."
    )
    weight: str | None = Field(None, description="A column of row weights.")
    exposure: str | None = Field(
        None,
        description="For the poisson, gamma and tweedie losses: a column of time or amount at "
        "risk. A prediction is the expected total for the row's own exposure.",
    )
    monotone: dict[str, Literal[1, -1]] = Field(
        {},
        description="Columns of numbers. With 1 the prediction, or the positive class's "
        "probability, never falls as the column grows. With -1 it never rises.",
    )
    group: str | None = Field(None, description="A column whose rows must stay in one fold.")
    time: str | None = Field(
        None, description="A column that orders rows, so that validation lies in the future."
    )

    @field_validator("positive_class")
    @classmethod
    def _long_integer_as_text(cls, label: Label | None) -> Label | None:
        """Classes beyond 64 bits are text, and the catalog's JSON could not hold the number."""
        return str(label) if isinstance(label, int) and abs(label) >= 2**63 else label
