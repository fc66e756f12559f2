"""A table and a request's fields as the body of a request."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO, Any, Protocol, TypeAlias, runtime_checkable

from pydantic_core import to_json

from stumpery.shapes import Dataset


@runtime_checkable
class Frame(Protocol):
    """A pandas or polars data frame."""

    @property
    def columns(self) -> Any: ...


Rows: TypeAlias = Sequence[Mapping[str, Any]] | Sequence[Sequence[Any]]
Table: TypeAlias = str | PathLike[str] | Rows | Frame | Dataset


@contextmanager
def table_body(table: Table, fields: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """httpx's arguments for the body. A file is streamed, and stays open within the block."""
    if isinstance(table, str | PathLike):
        with Path(table).open("rb") as file:
            yield _form(Path(table).name, file, fields)
    elif isinstance(table, Frame) and find_spec("polars"):
        yield _form("frame.parquet", _parquet(table), fields)
    elif isinstance(table, Frame):  # pandas, where the client is installed alone
        yield _json(_pandas_rows(table) | dict(fields))
    elif not isinstance(table, Mapping):
        yield _json({**fields, "rows": table})
    elif {"id", "n_rows", "columns"} <= table.keys():
        yield _json({**fields, "dataset": table["id"]})
    else:
        raise TypeError("A dict is not a table; to send one row, put it in a list.")


def _dump(value: Any) -> bytes:
    # As text, NaN is read as missing and an infinity is refused. Null would hide the latter.
    return to_json(value, inf_nan_mode="strings", fallback=lambda array: array.tolist())


def _json(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {"content": _dump(fields), "headers": {"Content-Type": "application/json"}}


def _form(filename: str, file: IO[bytes], fields: Mapping[str, Any]) -> dict[str, Any]:
    texts = {
        name: value if isinstance(value, str) else _dump(value)
        for name, value in fields.items()
        if value is not None
    }
    return {"data": texts, "files": {"file": (filename, file)}}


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
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return {"columns": list(map(str, frame.columns)), "rows": rows}


def _cells(column: Any) -> Any:
    if column.dtype.kind in "biuf" and not column.hasnans:
        return column.to_numpy()
    return column.astype(object).where(column.notna(), None).tolist()
