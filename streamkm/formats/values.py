"""The one reading of numbers and timestamps. What cannot be read is NaN."""

import re
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from math import nan

import numpy as np

from streamkm.arrays import Floats

LARGEST = 1e100
"""Larger magnitudes are placeholders or damage, and their squares would soon overflow."""

LATEST = datetime(2201, 1, 1, tzinfo=UTC).timestamp()

DECIMAL = r"[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?"
_is_decimal = re.compile(f" *+{DECIMAL} *+").fullmatch


def number(value: object) -> float:
    """Read a metric's value.

    >>> [number(value) for value in (3, "2.5", True, None, "n/a", "Infinity", 1e308)]
    [3.0, 2.5, 1.0, nan, nan, nan, nan]
    """
    if (isinstance(value, str) and _is_decimal(value)) or isinstance(value, Decimal):
        value = float(value)
    return value + 0.0 if isinstance(value, (float, int)) and abs(value) <= LARGEST else nan


def numbers(values: Floats) -> Floats:
    """`number` for a column."""
    return np.where(np.abs(values) <= LARGEST, values + 0.0, nan)


def timestamp(value: object, zone: tzinfo = UTC) -> float:
    """Read a time from 1970 to 2200 as epoch seconds, to the microsecond.

    A number's size tells its unit: s, ms, us or ns. Text with no offset is in `zone`.

    >>> {timestamp(value) for value in (1767225600.25, "1767225600250", "2026-01-01T01:00:00.25+01:00")}
    {1767225600.25}
    """
    if isinstance(value, str) and not _is_decimal(value):
        try:
            moment = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            return nan
        count = min(moment.replace(tzinfo=moment.tzinfo or zone).timestamp(), LATEST)
    else:
        count = nan if isinstance(value, bool) else number(value)
    return seconds if count >= 0 and (seconds := epoch(count)) < LATEST else nan


def epoch(count: float) -> float:
    """Seconds from a count that is finite and not negative. The compiled path compiles this very function."""
    micros = count * 1e6 if count < 1e10 else count * 1e3 if count < 1e13 else count
    return float(np.rint(micros if count < 1e16 else count / 1e3)) / 1e6


def timestamps(counts: Floats) -> Floats:
    """`timestamp` for a column of numbers."""
    counts = numbers(counts)
    units = [counts < 1e10, counts < 1e13, counts < 1e16]
    seconds = np.rint(np.select(units, [counts * 1e6, counts * 1e3, counts], counts / 1e3)) / 1e6
    return np.where((counts >= 0) & (seconds < LATEST), seconds, nan)
