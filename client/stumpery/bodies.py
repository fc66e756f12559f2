"""A table and a request's fields as the body of a request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO, Any, Protocol, Self, TypeAlias, TypeGuard, runtime_checkable

from pydantic_core import PydanticSerializationError, to_json

from stumpery.schemas import Dataset

PARQUET = "application/vnd.apache.parquet"
_OTHER_FORMATS = "xlsx xlsm xlsb xls ods tsv json jsonl ndjson arrow feather gz bz2 xz zst zip"


@runtime_checkable
class Frame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


Rows: TypeAlias = Sequence[Mapping[str, Any]] | Sequence[Sequence[Any]]
Table: TypeAlias = str | PathLike[str] | Rows | Frame | Dataset | Sequence[Dataset]


@dataclass(frozen=True)
class Body:
    """JSON, or a form with a file that is streamed. `with` closes the file."""

    fields: dict[str, Any]
    headers: dict[str, str]
    file: IO[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.file:
            self.file.close()

    def options(self, **headers: str) -> dict[str, Any]:
        """httpx's arguments. It rewinds the file for each attempt."""
        return self.fields | {"headers": self.headers | headers}


def table_body(table: Table, fields: Mapping[str, Any]) -> Body:
    if isinstance(table, str | PathLike):
        return _form(Path(table).name, _open_rewindable(Path(table)), fields)
    if isinstance(table, Frame):
        if find_spec("polars"):
            return _form("frame.parquet", _parquet(table), fields)
        return json_body(_pandas_rows(table) | dict(fields))  # the client is installed alone
    if _is_dataset(table):
        return json_body({**fields, "dataset": table["id"]})
    if isinstance(table, Mapping):
        raise TypeError("A dict is not a table; to send one row, put it in a list.")
    if isinstance(table, list | tuple) and table and all(map(_is_dataset, table)):
        return json_body({**fields, "dataset": [dataset["id"] for dataset in table]})
    try:
        return json_body({**fields, "rows": table})
    except PydanticSerializationError:  # the records of a pandas frame can hold NaT, for one
        return json_body({**fields, "rows": list(map(_plain_row, table))})


def _plain_row(row: Any) -> Any:
    if isinstance(row, Mapping):
        return {name: _plain(cell) for name, cell in row.items()}
    return list(map(_plain, row))


def _is_dataset(value: object) -> TypeGuard[Dataset]:
    return isinstance(value, Mapping) and {"id", "n_rows", "created_at"} <= value.keys()


def json_body(fields: Mapping[str, Any]) -> Body:
    return Body({"content": _dump(fields)}, {"Content-Type": "application/json"})


def _open_rewindable(path: Path) -> IO[bytes]:
    """A pipe is read into memory, or a retry would send only what the first attempt left."""
    return path.open("rb") if path.is_file() else BytesIO(path.read_bytes())


def _dump(value: Any) -> bytes:
    # As text, NaN is read as missing and an infinity is refused. Null would hide the latter.
    return to_json(value, inf_nan_mode="strings", fallback=lambda array: array.tolist())


def _form(filename: str, file: IO[bytes], fields: Mapping[str, Any]) -> Body:
    texts = {
        name: value if isinstance(value, str) else _dump(value)
        for name, value in fields.items()
        if value is not None or "from" in fields  # there, null clears a default
    }
    return Body({"data": texts, "files": {"file": (filename, file)}}, {}, file)


def _parquet(frame: Any) -> BytesIO:
    """Parquet keeps each column's type, so the labels "1" and "01" stay apart."""
    import polars as pl  # slow to import, and only frames need it

    if not isinstance(frame, pl.DataFrame):
        # polars' own from_pandas needs pyarrow.
        frame = pl.DataFrame(
            [pl.Series(str(name), _cells(column), strict=False) for name, column in frame.items()]
        )
    buffer = BytesIO()
    frame.write_parquet(buffer)
    return buffer


def _pandas_rows(frame: Any) -> dict[str, Any]:
    rows = list(zip(*(_plain_cells(column) for _, column in frame.items()), strict=True))
    return {"columns": list(map(str, frame.columns)), "rows": rows}


def _cells(column: Any) -> Any:
    if column.dtype.kind in "biuf" and not column.hasnans:
        return column.to_numpy()
    return _plain_cells(column)


def _plain_cells(column: Any) -> list[Any]:
    cells = column.astype(object).where(column.notna(), None).tolist()
    return [cell if type(cell) in (str, float) else _plain(cell) for cell in cells]


def _plain(cell: Any) -> Any:
    """polars would move a time with a UTC offset to UTC, and has no periods or intervals."""
    if type(cell).__name__ in ("NaTType", "NAType"):
        return None
    if isinstance(cell, datetime) and cell.tzinfo:
        return cell.isoformat()
    if type(cell).__name__ == "Period":
        return cell.start_time
    return str(cell) if type(cell).__name__ == "Interval" else cell


def answer_type(output: str | PathLike[str]) -> str:
    """The media type of the predictions that a file of this name should hold."""
    suffix = Path(output).suffix.lower()[1:]
    if suffix in _OTHER_FORMATS.split():
        raise ValueError(f"Predictions cannot be written as .{suffix}; use .csv or .parquet.")
    return PARQUET if suffix in ("parquet", "pq") else "text/csv"
