"""Numbers as people write them: `1,234.5`, `1.234,5`, `(12)`, `12-`, `$5`, `12 kg`, `1:30`."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Literal, NamedTuple, TypeAlias

from ensembles.columns.cells.durations import CLOCK, MINUTE_CLOCK, parse_duration
from ensembles.columns.cells.text import normalize

# The mark that groups thousands in a number that reads both ways. With "" neither does.
Thousands: TypeAlias = Literal[",", ".", ""]

# These patterns serve polars too, so they use no look-around.
AMBIGUOUS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9.,]*$"
ZERO_PADDED = r"^\s*0[0-9]+\s*$"
EXPONENT_CODE = r"^\s*[0-9]+[eE][0-9]+\s*$"

EXACT_BELOW = 2**53  # Larger whole numbers can round to the same float.

_AMBIGUOUS = re.compile(AMBIGUOUS)
_PLAIN = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|CNY"
    r"|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|NZD|SGD|HKD|KRW|AED"
)
_PARTS = re.compile(
    rf"(?P<sign>[+-]?) ?(?P<currency>{_CURRENCY})? ?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?)(?P<exponent>[eE][+-]?[0-9]+)?"
    rf" ?(?P<unit>{_CURRENCY}|%|°[CF]?|[^\W\d_]{{1,10}}(?:/[^\W\d_]{{1,4}})?[23]?)?"
)
# How ledgers write numbers, and the usual spelling. A unit may stand inside or outside the sign.
_LEDGER_FORMS = [
    (re.compile(pattern), usual)
    for pattern, usual in [
        (rf"({_CURRENCY})? ?\( ?([^()]*?) ?\)( ?(?:{_CURRENCY}|%))?", r"-\1\2\3"),  # $ (12)
        (r"(-?[^-]*[0-9])([.,])--?( ?[^-0-9]*)", r"\1\g<2>00\3"),  # 12,- has no cents
        (rf"([^-]*[0-9%])-( ?(?:{_CURRENCY}|%))?", r"-\1\2"),  # 12-
        (rf"({_CURRENCY}) ?-|- ?({_CURRENCY})", r"\g<1>0\2"),  # $ - is zero
    ]
]
_DIGITS = {
    decimal: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}(?:[{mark}' ][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:{mark}[0-9]{{2}})+{mark}[0-9]{{3}})"  # lakhs: 12,34,567
        rf"(?:[{decimal}]([0-9]+))?"
    )
    for decimal, mark in [(".", ","), (",", r"\.")]
}
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'"})
_LONGEST = 400
_MARKS: dict[str, Mapping[int, int | None]] = {
    ",": str.maketrans("", "", ","),
    ".": str.maketrans(",.", ".,"),
    "": str.maketrans(".", ",", ","),
}


class Number(NamedTuple):
    value: float
    unit: str
    decimal: str  # The decimal mark that the spelling proves, if any.


def parse_number(text: str, thousands: Thousands = ",") -> Number | None:
    """Read cleaned text by its own shape; `thousands` decides only where that reads both ways."""
    if (number := parse_usual_number(text, thousands)) or len(text) > _LONGEST:
        return number
    text = " ".join(normalize("NFKC", text).translate(_TYPOGRAPHY).split())
    if "(" in text or "-" in text:
        forms = (
            form.expand(usual) for one, usual in _LEDGER_FORMS if (form := one.fullmatch(text))
        )
        text = next(forms, text)
    return parse_usual_number(text, thousands) if _PARTS.fullmatch(text) else None


def parse_usual_number(text: str, thousands: Thousands = ",") -> Number | None:
    """`parse_number` without the forms of ledgers, since among levels `2-` may be a grade."""
    if len(text) > _LONGEST:
        return None
    if _PLAIN.fullmatch(text) and not _AMBIGUOUS.match(text):
        return Number(float(text), "", "." if "." in text else "")
    text = normalize("NFKC", text).translate(_TYPOGRAPHY)
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    parts = _PARTS.fullmatch(text)
    if not parts:
        seconds = parse_duration(text)
        return None if seconds is None else Number(seconds, CLOCK, "")
    if parts["sign"] and parts["inner_sign"]:
        return None
    # Before an exponent, no mark groups thousands.
    digits, decimal = _plain_digits(parts["digits"], "" if parts["exponent"] else thousands)
    if not digits:
        return None
    value = float(f"{parts['sign']}{parts['inner_sign']}{digits}{parts['exponent'] or ''}")
    return Number(value, (parts["currency"] or "") + (parts["unit"] or ""), decimal)


def format_number(value: float, unit: str, thousands: Thousands) -> str:
    """A finite number in a column's unit and notation, spelled so that it reads only one way."""
    if unit in (CLOCK, MINUTE_CLOCK):
        return f"{'-' * (value < 0)}PT{Decimal(repr(abs(value))):f}S"
    digits = f"{Decimal(repr(value)):,f}".translate(_MARKS[thousands])
    digits += "0" if _AMBIGUOUS.match(digits) else ""
    currency = found[0] if (found := re.match(_CURRENCY, unit)) else ""
    return f"{currency}{digits} {unit.removeprefix(currency)}".rstrip()


def _plain_digits(digits: str, thousands: Thousands) -> tuple[str, str]:
    """The digits as Python reads them (empty if malformed), and the decimal mark they prove."""
    if _AMBIGUOUS.match(digits):
        return digits.replace(thousands, "").replace(",", "."), ""
    for decimal, pattern in _DIGITS.items():
        if match := pattern.fullmatch(digits):
            whole = re.sub(r"[^0-9]", "", match[1])
            return f"{whole}.{match[2] or 0}", decimal if "." in digits or "," in digits else ""
    return "", ""
