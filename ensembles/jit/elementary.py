"""exp and log as plain arithmetic, so that a loop which calls them is vectorised.

numba calls the C library for each value, and so does numpy on a CPU without AVX-512. These are
right to about 13 digits.
"""

import math

import numpy as np

from ensembles.jit.decorators import reordered

_MAX_EXPONENT = 300.0
_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_LOG_SERIES = tuple(2 / power for power in range(15, 0, -2))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@reordered
def bounded_exp(x: float) -> float:
    """exp of x clipped to [-300, 300], as 2^k times a Taylor series of the remainder."""
    x = min(max(x, -_MAX_EXPONENT), _MAX_EXPONENT)
    k = np.rint(x * (1 / _LOG_2))
    power_of_two = np.int64(np.int64(np.int32(k)) + 1023 << 52).view(np.float64)
    return float(power_of_two * _polynomial(_EXP_SERIES, x - k * _LOG_2))


@reordered
def positive_log(x: float) -> float:
    """log of a normal positive x = 2^k m, by the series of 2 artanh((m - 1) / (m + 1))."""
    bits = np.float64(x).view(np.int64)
    k = bits - _SQRT_HALF_BITS >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)
    ratio = (m - 1) / (m + 1)
    return float(np.int32(k) * _LOG_2 + ratio * _polynomial(_LOG_SERIES, ratio * ratio))


@reordered
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """The highest power comes first. Even and odd powers make two chains, which run at once."""
    square, first, second = x * x, coefficients[0], coefficients[1]
    for at in range(2, len(coefficients), 2):
        first, second = first * square + coefficients[at], second * square + coefficients[at + 1]
    return first * x + second
