"""A JSON number's bytes to the nearest float64, in compiled code.

The text must end in `PADDING`. What is not plainly a number, or might not be rounded correctly, is
left to a JSON parser.
"""

import math
from fractions import Fraction

import numpy as np

from ensembles.arrays import Array
from ensembles.columns.coded_rows import FLOAT, INTEGER
from ensembles.jit.decorators import helper, signed, unsigned
from ensembles.jit.intrinsics import lowest_bit

PADDING = bytes(8)
UNREAD = 0  # in place of a code

_ZERO, _MINUS, _PLUS, _POINT, _E = b"0-+.e"
_LOWER_CASE = 32
_MAX_DIGITS = 18  # which fit an int64
_MAX_EXPONENT = 100
_TENS = 10 ** np.arange(_MAX_DIGITS + 1)
_ZEROS, _SIXES, _HIGH_BITS = (unsigned(byte * 0x0101_0101_0101_0101) for byte in (_ZERO, 6, 0xF0))


def _split_power(exponent: int) -> tuple[float, float]:
    """A power of ten as its first 24 bits and the rest."""
    power = Fraction(10) ** exponent
    fraction, binary_exponent = math.frexp(power)
    head = math.ldexp(np.float32(fraction), binary_exponent)
    return head, float(power - Fraction(head))


_POWERS = np.array([_split_power(one) for one in range(-_MAX_EXPONENT, _MAX_EXPONENT + 1)])


@helper
def read_number(text: Array, start: int) -> tuple[int, int, float]:
    """Where the number ends, its code (`FLOAT`, `INTEGER` or `UNREAD`) and its value."""
    is_negative = text[unsigned(start)] == _MINUS
    first = start + is_negative
    at, digits = _read_integer(text, first)
    if at == first or (text[unsigned(first)] == _ZERO) & (at > first + 1):
        return start, UNREAD, 0.0
    code, exponent = INTEGER, 0
    if text[unsigned(at)] == _POINT:
        first = at + 1
        at, digits = _append_digits(text, first, digits)
        code, exponent = FLOAT, first - at
        if at == first:
            return start, UNREAD, 0.0
    if text[unsigned(at)] | _LOWER_CASE == _E:
        sign = text[unsigned(at + 1)]
        first = at + 1 + (sign in (_MINUS, _PLUS))
        at, written = _read_integer(text, first)
        code, exponent = FLOAT, exponent + (-written if sign == _MINUS else written)
        if at == first:
            return start, UNREAD, 0.0
    if _is_digit(text[unsigned(at)]) or abs(exponent) > _MAX_EXPONENT:
        return start, UNREAD, 0.0
    if code == INTEGER:
        value, is_sure = float(digits), (digits < 2**53) & (digits >= is_negative)  # not -0
    else:
        value, is_sure = _times_power_of_ten(digits, exponent)
    return at, code if is_sure else UNREAD, value * (1 - 2 * is_negative)


@helper
def _is_digit(byte: int) -> bool:
    return unsigned(byte - _ZERO) < unsigned(10)


@helper
def _read_integer(text: Array, at: int) -> tuple[int, int]:
    """It stops at a digit that would be one too many, as `_append_digits` does."""
    digits = 0
    while _is_digit(text[unsigned(at)]) and digits < _TENS[_MAX_DIGITS - 1]:
        digits, at = 10 * digits + text[unsigned(at)] - _ZERO, at + 1
    return at, digits


@helper
def _append_digits(text: Array, at: int, digits: int) -> tuple[int, int]:
    """Eight bytes at a time, as a loop over a fraction's digits would end unpredictably."""
    count = 8
    while count == 8:
        word = unsigned(0)
        for byte in range(8):
            word |= unsigned(text[unsigned(at) + unsigned(byte)]) << unsigned(8 * byte)
        word ^= _ZEROS
        count = lowest_bit((word | word + _SIXES) & _HIGH_BITS) >> 3  # the first byte over 9
        if not count or digits >= _TENS[unsigned(_MAX_DIGITS - count)]:
            break
        # Neighbouring digits become pairs, then fours, then one number.
        word <<= unsigned(64 - 8 * count)
        word = word * unsigned(10 << 8 | 1) >> unsigned(8) & unsigned(0x00FF_00FF_00FF_00FF)
        word = word * unsigned(100 << 16 | 1) >> unsigned(16) & unsigned(0x0000_FFFF_0000_FFFF)
        word = word * unsigned(10_000 << 32 | 1) >> unsigned(32)
        digits, at = digits * _TENS[unsigned(count)] + signed(word), at + count
    return at, digits


@helper
def _times_power_of_ten(digits: int, exponent: int) -> tuple[float, bool]:
    """The product, and whether it is surely the nearest float64, as all but 1 in 100,000 are.

    The product of both factors' first 24 bits is exact. The rest is under 2 ** -22 of it, so its
    rounding errors stay under 2 ** -73 of it. If a wider margin changes nothing, they did not.
    """
    at = unsigned(exponent + _MAX_EXPONENT)
    power_head, power_rest = _POWERS[at, 0], _POWERS[at, 1]
    head = np.float64(np.float32(digits))
    exact = head * power_head
    rest = head * power_rest + float(digits - signed(head)) * (power_head + power_rest)
    margin = exact * 2.0**-70
    low = exact + (rest - margin)
    return low, low == exact + (rest + margin)
