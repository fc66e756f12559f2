"""Times of day and durations, read as seconds: `14:30`, `2:30 PM`, `1 days 02:00:00`, `PT90M`."""

import re

import polars as pl

from ensembles.arrays import Floats

# The units of such columns. They differ only in a cell with one colon, such as 45:30.
CLOCK, MINUTE_CLOCK = "h:mm:ss", "m:ss"

SECONDS_IN = {
    **dict.fromkeys([CLOCK, MINUTE_CLOCK, "s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
    **dict.fromkeys(["day", "days"], 86_400.0),
}

_FIELDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_ISO = (
    r"^(?P<sign>-?)P(?:(?P<d>[0-9]+)D)?"
    r"(?:T(?:(?P<h>[0-9]+)H)?(?:(?P<m>[0-9]+)M)?(?:(?P<s>[0-9]+(?:\.[0-9]+)?)S)?)?$"
)
_PATTERNS = [
    re.compile(pattern, re.ASCII)
    for pattern in [
        r"(?:(?P<d>-?\d+) days?,? \+?|(?P<sign>-))?(?P<h>\d+):(?P<m>[0-5]\d)"
        r"(?::(?P<s>[0-5]\d(?:\.\d+)?))?(?: ?(?P<half>[AaPp])\.?[Mm]\.?)?",
        r"(?P<sign>-?)(?P<m>\d+):(?P<s>[0-5]\d\.\d+)",
        r"(?:(?P<d>\d+)d ?)?(?:(?P<h>\d+)h ?)?(?:(?P<m>\d+)m(?:in)? ?)?(?:(?P<s>\d+(?:\.\d+)?)s)?",
        _ISO,
    ]
]


def parse_duration(text: str) -> float | None:
    """Seconds for cleaned text. A time of day is the duration since midnight."""
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _PATTERNS)), None)
    found = match.groupdict() if match else {}
    fields = {name: float(found[name]) for name in _FIELDS if found.get(name)}
    if half := found.get("half"):
        if fields["h"] > 12:
            return None
        fields["h"] = fields["h"] % 12 + 12 * (half in "Pp")
    seconds = sum(value * _FIELDS[name] for name, value in fields.items())
    return (-seconds if found.get("sign") else seconds) if fields else None


def iso_durations(cells: pl.Series) -> Floats:
    """Seconds for the cells in ISO 8601, as typed durations arrive, and NaN for the others."""
    fields = [pl.col(name).cast(pl.Float64) * seconds for name, seconds in _FIELDS.items()]
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    total = pl.when(pl.coalesce(fields).is_not_null()).then(sign * pl.sum_horizontal(fields))
    groups = cells.str.extract_groups(_ISO).struct.unnest()
    return groups.select(total).to_series().to_numpy(writable=True)
