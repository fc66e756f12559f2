"""Trimming, missing markers, and when two spellings are the same."""

import re
import unicodedata
from datetime import datetime
from typing import Literal

MAX_CELL_LENGTH = 10_000  # Characters of a cell that is read as a level, a number or a date.
TRUTH_VALUES = {"true": 1.0, "false": 0.0}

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
_MISSING_NUMBERS = {marker.lower() for marker in MARKERS} | {
    "na",
    "n.a.",
    "none",
    "-",
    "--",
    ".",
    "\u2014",
}

_RUN_OF_MARKS = re.compile(r"(?:[^\w\x00-\xff]|[\uff9e\uff9f]){32}")
_WHOLE_WITH_POINT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


def normalize(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Python sorts a run of combining marks in quadratic time, so text with a long one is kept."""
    is_costly = len(text) > 64 and not text.isascii() and _RUN_OF_MARKS.search(text)
    return text if is_costly else unicodedata.normalize(form, text)


def clean(text: str) -> str:
    text = text.strip(_PADDING)
    return text if text.isascii() else normalize("NFC", text)


def fold_case(text: str) -> str:
    """The same for spellings that differ only in case, character width or spacing."""
    return " ".join(normalize("NFKC", clean(text)).casefold().split())


def fold_level(level: str) -> str:
    """Like `fold_case`, and without a closing full stop."""
    return fold_case(level).removesuffix(".")


def is_missing_marker(text: str) -> bool:
    """Whether cleaned text stands for a missing number or date."""
    return text.lower() in _MISSING_NUMBERS


def level_of(cell: object) -> str | None:
    """The category that a cell names, or None if it is missing. 12, 12.0 and "12" are one."""
    if cell is None:
        return None
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, datetime) and cell == cell:  # pandas' NaT is a datetime.
        return cell.isoformat().removesuffix("T00:00:00")
    text = clean(str(cell))
    if whole := _WHOLE_WITH_POINT.fullmatch(text):
        return whole[1]
    return None if text in MARKERS else text
