"""How an incident reads."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from streamkm.alerts import Cause, Mode, unnamed


def anomaly(entity: str, causes: Sequence[Cause], mode: Mode | None) -> str:
    why = " and ".join(map(deviation, causes[:2])) or "its metrics are unusual together"
    if mode and mode.standing == "rejected":
        return f"{entity} shows '{mode.name}' again, as in incident {mode.incident}: {why}"
    if mode and mode.name != unnamed(mode.id):
        return f"{entity} is near its mode '{mode.name}', but {why}"
    return f"{entity}: {why}"


def deviation(cause: Cause) -> str:
    """Enough digits to show the difference, be it only that of 99.96 from 99.99."""
    size, gap = abs(cause.expected), abs(cause.value - cause.expected)
    digits = int(np.clip(np.log10(size / gap) + 2, 3, 15)) if size and gap else 3
    return f"{cause.metric} is {number(cause.value, digits)} (expected {number(cause.expected, digits)})"


def number(value: float, digits: int = 3) -> str:
    """
    >>> [number(value) for value in (92.0, 10.34, 0.0004127, 12345.6, 7.13e12)]
    ['92', '10.3', '0.000413', '12346', '7.13e+12']
    """
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e9 else f"{value:.{digits}g}"


def span(seconds: float) -> str:
    """
    >>> span(45), span(5400), span(90000)
    ('45s', '1h30m', '1d1h')
    """
    counts = np.unravel_index(round(abs(seconds)), (10**9, 24, 60, 60))
    return (
        "".join([f"{count}{unit}" for count, unit in zip(counts, "dhms", strict=True) if count][:2]) or "0s"
    )


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%SZ}"


def printable(text: str) -> str:
    r"""Keep users' names on one line, and out of a terminal's control.

    >>> print(printable("wéb\n\x1b[2J"))
    wéb\n\x1b[2J
    """
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
