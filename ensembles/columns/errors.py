"""What can be wrong with a table, and the wording that errors and warnings share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ensembles.errors import EnsembleError

MAX_CELL_ERRORS = 20


@dataclass(frozen=True)
class CellError:
    """Rows count from 1, without the header and empty rows."""

    row: int
    column: str
    message: str


class TableError(EnsembleError):
    """A fault of the input. `detail` is one sentence with the cause and the remedy."""

    def __init__(self, detail: str, errors: Sequence[CellError] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.errors = list(errors[:MAX_CELL_ERRORS])


class LimitError(TableError):
    """The input is past a size limit."""


def quote(value: object) -> str:
    """A user's value as it stands in a message: quoted, escaped and short."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listing(values: Iterable[object], most: int = 5) -> str:
    values = list(values)
    shown = ", ".join(map(quote, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
