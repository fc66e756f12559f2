"""Trimming, missing markers, and when two spellings are the same."""

import re
import unicodedata
from datetime import datetime

_PADDING = (
    "".join(character for character in map(chr, range(0x3001)) if character.isspace())
    + "\x00\u200b\u200e\u200f\u2060\ufeff"
)
_SPREADSHEET_ERRORS = "#N/A #NA #DIV/0! #VALUE! #REF! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR!"

# Missing in any column. Case matters: "Nan" and "Null" are names.
MARKERS = frozenset(
    ["", "?", "n/a", "N/A", "NaN", "nan", "NAN", "NaT", "null", "NULL", "<NA>", "\\N"]
) | frozenset(_SPREADSHEET_ERRORS.split())
# Missing among numbers and dates, where they cannot be a category.
_GAPS = {marker.lower() for marker in MARKERS} | {"na", "n.a.", "none", "-", "--", ".", "\u2014"}

_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip(_PADDING))


def fold(text: str) -> str:
    """The same for spellings that differ only in case, character width or spacing."""
    return " ".join(unicodedata.normalize("NFKC", clean(text)).casefold().split())


def fold_level(level: str) -> str:
    """Like `fold`, and without a closing full stop."""
    return fold(level).removesuffix(".")


def is_gap(text: str) -> bool:
    """Whether cleaned text stands for a missing number or date."""
    return text.lower() in _GAPS


def level_of(cell: object) -> str | None:
    """The category that a cell names, or None if it is missing. 12, 12.0 and "12" are one."""
    if cell is None:
        return None
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, datetime):
        return cell.isoformat().removesuffix("T00:00:00")
    text = clean(str(cell))
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    return None if text in MARKERS else text
