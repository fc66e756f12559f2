"""A pandas or polars data frame, an array of mixed cells or a list of dicts, as a `Table`."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import numpy as np
import polars as pl

from ensembles.columns.names import column_names, frame_name
from ensembles.columns.series import series_of, table_series
from ensembles.columns.table import Reading, Table


def table_of(names: Sequence[object], columns: Iterable[Any]) -> Table:
    """Each column is a pandas or polars series, an array or a list."""
    keys = map(frame_name, column_names(map(str, names)))
    frame = pl.DataFrame(dict(zip(keys, map(_series, columns), strict=True)))
    return Table(frame, Reading(format="data_frame"))


def _series(column: Any) -> pl.Series:
    dtype = getattr(column, "dtype", None)
    if isinstance(column, pl.Series) and dtype != pl.Object:
        return column.cast(pl.Float64) if dtype == pl.Float32 else table_series(column)
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubmM":
        kind = {"f": "float64", "m": "timedelta64[us]", "M": "datetime64[us]"}.get(dtype.kind)
        return table_series(pl.Series(np.asarray(column, kind)))
    if hasattr(column, "factorize"):
        return _pandas_series(column)
    return _python_series(column.tolist() if isinstance(column, np.ndarray) else list(column))


def _pandas_series(column: Any) -> pl.Series:
    """A column of one of pandas' own types, which polars reads only through pyarrow."""
    if column.dtype.kind == "f":
        return pl.Series(column.to_numpy(np.float64, na_value=np.nan))
    if zone := getattr(column.dtype, "tz", None):
        with suppress(pl.exceptions.PolarsError):  # polars knows no fixed offset such as +05:30.
            utc = _series(column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
            return utc.dt.convert_time_zone(str(zone))
    try:
        places, distinct = column.factorize()
    except TypeError:  # Its cells are lists or dicts.
        return _python_series(column.tolist())
    return _python_series([*distinct.tolist(), None]).gather(places)  # A missing cell's is -1.


def _python_series(cells: list[Any]) -> pl.Series:
    kinds = set(map(type, cells)) - {NoneType}
    if bytes in kinds:  # As ARFF and SAS readers give text. The service decodes a file's too.
        return _python_series(
            [c.decode(errors="replace") if type(c) is bytes else c for c in cells]
        )
    return series_of(cells, kinds)
