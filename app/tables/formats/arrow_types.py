"""Arrow arrays as the columns of a `Table`."""

import json
import re
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pyarrow as pa

from ensembles.columns.series import table_series

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())
_AS_THEY_ARE = (pa.float64(), pa.int64())
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
# For each frequency of a pandas period: numpy's unit, and how many of them the period lasts.
_PERIODS = {"Y": ("M", 12), "A": ("M", 12), "Q": ("M", 3), "M": ("M", 1), "W": ("D", 7)} | {
    name: (unit, 1)
    for name, unit in {"D": "D", "H": "h", "MIN": "m", "T": "m", "S": "s", "MS": "ms"}.items()
}


def is_supported(kind: pa.DataType) -> bool:
    kind = _value_type(kind)
    return not (pa.types.is_nested(kind) or pa.types.is_interval(kind))


def is_text(kind: pa.DataType) -> bool:
    return _value_type(kind) in _TEXT + _BYTES


def _value_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        return _value_type(kind.value_type)
    return _value_type(kind.storage_type) if isinstance(kind, pa.BaseExtensionType) else kind


def unsupported_series(n_rows: int) -> pl.Series:
    """Stands in for a column that is not decoded. It is an error only where it is used."""
    return pl.repeat(b"[...]", n_rows, dtype=pl.Binary, eager=True)


def to_series(array: pa.Array, metadata: dict[bytes, bytes]) -> pl.Series:
    """`metadata` is that of the array's field, which describes an unregistered extension type."""
    try:
        return _convert(array, metadata)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, LookupError, ValueError):
        return unsupported_series(len(array))  # Bytes that are not text, an unknown zone, ...


def _convert(array: pa.Array, metadata: dict[bytes, bytes]) -> pl.Series:
    kind = array.type
    if kind in _AS_THEY_ARE and not metadata:
        return pl.Series(array)
    if isinstance(kind, pa.BaseExtensionType):  # pandas registers its types once it is imported.
        own = kind.__arrow_ext_serialize__() if isinstance(kind, pa.ExtensionType) else b""
        name = kind.extension_name.encode()
        return _convert(
            array.storage, {b"ARROW:extension:name": name, b"ARROW:extension:metadata": own}
        )
    # polars' `gather` shares repeated strings, where pyarrow would copy them.
    if pa.types.is_dictionary(kind):
        return _convert(array.dictionary, metadata).gather(pl.Series(array.indices))
    if pa.types.is_run_end_encoded(kind):
        rows = np.arange(array.offset, array.offset + len(array))
        runs = np.searchsorted(array.run_ends.to_numpy(), rows, side="right")
        return _convert(array.values, metadata).gather(runs)
    extension = metadata.get(b"ARROW:extension:name")
    if extension == b"pandas.period":
        return _period_starts(array, json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    if extension == b"arrow.uuid":
        digits = pl.Series(array).bin.encode("hex")
        return digits.str.replace(r"(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    if kind in _BYTES or pa.types.is_fixed_size_binary(kind):
        return pl.Series(array).cast(pl.String)
    if pa.types.is_timestamp(kind) or pa.types.is_date64(kind):
        return _timestamps(array)
    if pa.types.is_date32(kind):
        return table_series(pl.Series(array).clip(date.min, date.max))
    if pa.types.is_decimal(kind):
        array = array.cast(pa.decimal128(38, kind.scale) if _fits_polars(kind) else pa.string())
    return table_series(pl.Series(array))


def _fits_polars(decimal: pa.DataType) -> bool:
    return bool(0 <= decimal.scale <= decimal.precision <= 38)


def _timestamps(array: pa.Array) -> pl.Series:
    zone = getattr(array.type, "tz", None)
    times = pl.Series(array.cast(pa.timestamp("us"), safe=False))
    # Databases write "infinity" as a date past Python's range. A zone may add up to a day.
    margin = timedelta(days=0 if zone in (None, "UTC") else 1)
    times = times.clip(datetime.min + margin, datetime.max - margin)
    if offset := re.fullmatch(r"([+-])(\d\d):?(\d\d)", zone or ""):  # polars has only named zones.
        sign, hours, minutes = offset.groups()
        local = times.dt.offset_by(f"{sign}{hours}h{minutes}m".lstrip("+"))
        return local.dt.to_string(f"%Y-%m-%dT%H:%M:%S%.f{sign}{hours}:{minutes}")
    return table_series(times.dt.convert_time_zone(zone) if zone else times)


def _period_starts(ordinals: pa.Array, frequency: str) -> pl.Series:
    """pandas counts periods from 1970. A frequency such as Q-MAR also says where they end."""
    name, _, end = frequency.upper().lstrip("0123456789").partition("-")
    unit, length = _PERIODS[name]
    shift = 0
    if end:
        shift = _WEEKDAYS.index(end) - 10 if name == "W" else _MONTHS.index(end) - 11
    starts = (ordinals.fill_null(0).to_numpy() * length + shift).astype(f"datetime64[{unit}]")
    is_null = ordinals.is_null().to_numpy(zero_copy_only=False)
    return table_series(pl.Series(pa.array(starts.astype("datetime64[us]"), mask=is_null)))
