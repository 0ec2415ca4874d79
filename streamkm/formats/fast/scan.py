"""Kernels that read one token exactly as `formats.values` would, or give up.

Each returns where the token ends, or `FAILED`. The text must be followed by `PADDING` zero bytes.
"""

from collections.abc import Callable
from fractions import Fraction
from math import nan
from typing import cast

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from streamkm.arrays import Bools, Bytes
from streamkm.formats.values import LATEST
from streamkm.jit import lean_kernel

FAILED = -1
PADDING = 32

U = np.uint64
"""An unsigned index needs no test for being negative, and unsigned arithmetic may overflow."""
signed = cast(Callable[[object], int], np.int64)

_ZEROS, _SIGNS, _PAST_NINE = (U(0x0101010101010101 * byte) for byte in (0x30, 0x80, 0x76))
_TENS = 10 ** np.arange(9)
_ROOM = 9 * 10**18 // _TENS  # a mantissa below this can take so many more digits
_REACH = 120
_EXACT = [Fraction(10) ** exponent for exponent in range(-_REACH, _REACH + 1)]
_POWER = np.array([float(power) for power in _EXACT])
_POWER_REST = np.array([float(power - Fraction(float(power))) for power in _EXACT])
_DAYS_BEFORE = np.arange("1970-01", "2201-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
_STAMP = np.frombuffer(b"0000-00-00T00:00:00", np.uint8)
_PLUS, _MINUS, _POINT, _ZERO, _NINE, _COLON, _SPACE, _E, _T, _Z = b"+-.09: eTZ"


def ends(stops: bytes) -> Bools:
    """Which bytes end plain text: these, control characters and the backslash."""
    return np.isin(range(256), [*stops, *range(32), ord("\\")])


ENDS_QUOTED = ends(b'"')


@lean_kernel
def word(text: Bytes, at: int) -> np.uint64:
    """Eight bytes, little-endian. The compiler makes this a single load."""
    value = U(0)
    for byte in range(8):
        value |= U(text[U(at) + U(byte)]) << U(8 * byte)
    return value


@lean_kernel
def head(text: Bytes, at: int, length: int) -> np.uint64:
    """The first `length` bytes of a word."""
    return word(text, at) & ((U(1) << U(4 * length) << U(4 * length)) - U(1))


@lean_kernel
def equal(text: Bytes, at: int, other: Bytes, start: int, length: int) -> bool:
    while length > 8:
        if word(text, at) != word(other, start):
            return False
        at, start, length = at + 8, start + 8, length - 8
    return bool(head(text, at, length) == head(other, start, length))


@lean_kernel
def number(text: Bytes, start: int) -> tuple[int, float]:
    """A number as JSON writes it."""
    negative = text[U(start)] == _MINUS
    first = start + int(negative)
    at, mantissa, dropped = _digits(text, first, 0)
    if at == first or (text[U(first)] == _ZERO and at > first + 1):
        return FAILED, nan
    exponent = dropped
    if text[U(at)] == _POINT:
        first = at + 1
        at, mantissa, more = _digits(text, first, mantissa)
        if at == first:
            return FAILED, nan
        exponent -= at - first - more
        dropped += more
    if text[U(at)] | 32 == _E:
        sign = text[at + 1]
        first = at + 1 + int(sign in (_MINUS, _PLUS))
        at, power, _ = _digits(text, first, 0)
        if not 0 < at - first <= 3:
            return FAILED, nan
        exponent += -power if sign == _MINUS else power
    if at - start > 64 or abs(exponent) > _REACH:
        return FAILED, nan

    if mantissa < 1 << 53 and -22 <= exponent <= 0:  # both are exact, so one rounding gives the answer
        value = mantissa / _POWER[U(_REACH - exponent)]
    elif exponent == 0 and not dropped:
        value = float(mantissa)
    else:
        value = _scaled(mantissa, exponent, dropped > 0)
    return at if value == value else FAILED, -value if negative else value


@lean_kernel
def _digits(text: Bytes, at: int, mantissa: int) -> tuple[int, int, int]:
    """Append a run of digits, eight at a time; also return how many found no room."""
    while True:
        chunk = word(text, at) ^ _ZEROS
        count = signed(trailing_zeros(((chunk + _PAST_NINE) | chunk) & _SIGNS)) >> 3
        if mantissa >= _ROOM[U(count)]:
            break
        shift = U(32 - 4 * count)
        chunk = (chunk << shift << shift) * U(10 << 8 | 1) >> U(8) & U(0x00FF00FF00FF00FF)
        chunk = chunk * U(100 << 16 | 1) >> U(16) & U(0x0000FFFF0000FFFF)
        mantissa = mantissa * _TENS[U(count)] + signed(chunk * U(10000 << 32 | 1) >> U(32))
        at += count
        if count < 8:
            return at, mantissa, 0
    dropped = 0
    while _ZERO <= text[U(at)] <= _NINE:
        if mantissa < _ROOM[1]:
            mantissa = 10 * mantissa + text[U(at)] - _ZERO
        else:
            dropped += 1
        at += 1
    return at, mantissa, dropped


@lean_kernel
def _scaled(mantissa: int, exponent: int, truncated: bool) -> float:
    """mantissa * 10**exponent in twice the precision; NaN if too near a tie to tell how it rounds."""
    factor, power = float(mantissa), _POWER[_REACH + exponent]
    product = factor * power
    a, b = _halves(factor)
    c, d = _halves(power)
    rest = a * c - product + a * d + b * c + b * d  # Dekker: exactly what the product lost
    rest += factor * _POWER_REST[_REACH + exponent] + (mantissa - int(factor)) * power
    doubt = product * 2.0**-95
    low, high = product + (rest - doubt), product + (rest + doubt + (power if truncated else 0.0))
    return low if low == high else nan


@lean_kernel
def _halves(value: float) -> tuple[float, float]:
    spread = value * (2**27 + 1)
    high = spread - (spread - value)
    return high, value - high


@lean_kernel
def is_prose(text: Bytes, start: int, end: int) -> bool:
    """Whether this is ASCII that certainly holds no number."""
    points, digits, letters = 0, 0, 0
    for at in range(start, end):
        byte = text[at]
        if byte > 127:
            return False
        points += int(byte == _POINT)
        digits += int(_ZERO <= byte <= _NINE)
        letters += int(byte > _NINE and byte | 32 != _E)
    return digits == 0 or points > 1 or letters > 0


@lean_kernel
def stamp(text: Bytes, start: int) -> tuple[int, float]:
    """An RFC 3339 time, as epoch seconds."""
    for place in range(len(_STAMP)):
        byte, wanted = text[U(start + place)], _STAMP[place]
        if not (
            _ZERO <= byte <= _NINE if wanted == _ZERO else byte == wanted or (wanted, byte) == (_T, _SPACE)
        ):
            return FAILED, nan
    year, month = 100 * _pair(text, start) + _pair(text, start + 2), _pair(text, start + 5)
    day, hour = _pair(text, start + 8), _pair(text, start + 11)
    minute, second = _pair(text, start + 14), _pair(text, start + 17)
    if not (
        1970 <= year <= 2200 and 1 <= month <= 12 and day >= 1 and hour < 24 and max(minute, second) < 60
    ):
        return FAILED, nan
    months = 12 * (year - 1970) + month - 1
    days = _DAYS_BEFORE[months] + day - 1
    if days >= _DAYS_BEFORE[months + 1]:
        return FAILED, nan

    at, micros = start + len(_STAMP), 0
    if text[at] == _POINT:
        first = at + 1
        at, micros, _ = _digits(text, first, 0)
        if not 0 < at - first <= 9:
            return FAILED, nan
        micros = micros * _TENS[9 - (at - first)] // 1000
    if text[at] == _Z:
        at += 1
    elif text[at] == _PLUS or text[at] == _MINUS:
        middle, hours, _ = _digits(text, at + 1, 0)
        if middle != at + 3 or text[middle] != _COLON or hours > 23:
            return FAILED, nan
        end, minutes, _ = _digits(text, middle + 1, 0)
        if end != at + 6 or minutes > 59:
            return FAILED, nan
        minute += (60 * hours + minutes) * (1 if text[at] == _MINUS else -1)
        at = end
    seconds = ((((days * 24 + hour) * 60 + minute) * 60 + second) * 1_000_000 + micros) / 1e6
    return at if 0 <= seconds < LATEST else FAILED, seconds


@lean_kernel
def _pair(text: Bytes, at: int) -> int:
    return 10 * (signed(text[U(at)]) - _ZERO) + signed(text[U(at + 1)]) - _ZERO


@lean_kernel
def zigzag(text: Bytes, at: int) -> tuple[int, float]:
    """An Avro integer of up to 63 bits."""
    bits = 0
    for count in range(9):
        byte = signed(text[U(at + count)])
        bits |= (byte & 127) << (7 * count)
        if byte < 128:
            return at + count + 1, float((bits >> 1) ^ -(bits & 1))
    return FAILED, nan
