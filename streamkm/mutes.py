"""Times at which some entities neither alert nor learn."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from fnmatch import fnmatchcase

import numpy as np

from streamkm.arrays import Arrays, Bools, Floats, from_json, to_json
from streamkm.incidents.settings import DAYS, MuteWindow
from streamkm.rows import Labels

_DAY = 86400

Span = tuple[float, float]


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


class Mutes:
    """Recurring windows from the config, and mutes given by command. Both are in event time."""

    def __init__(self, windows: Sequence[MuteWindow]) -> None:
        self._windows = windows
        self._given: dict[str, list[Span]] = {}  # by pattern; the first span is by the wall clock

    def covers(self, entity: Labels[str], times: Floats) -> Bools:
        muted = np.zeros(len(times), bool)
        for patterns, (start, end) in self._spans(times):
            if (during := (start <= times) & (times < end)).any():
                codes = np.unique(entity.codes[during]).tolist()
                named = [code for code in codes if any(matches(entity.values[code], p) for p in patterns)]
                muted |= during & np.isin(entity.codes, named)
        return muted

    def add(self, pattern: str, duration: float, wall: float, present: float) -> None:
        """Mute from the wall clock's present and from the stream's, which differ while it catches up."""
        self._given = {given: spans for given, spans in self._given.items() if spans[0][1] > wall - 7 * _DAY}
        self._given[pattern] = [(wall, wall + duration), (present - duration, present + duration)]

    def lift(self, pattern: str) -> bool:
        return self._given.pop(pattern, None) is not None

    def state(self) -> Arrays:
        return {"given": to_json(self._given)}

    def restore(self, arrays: Arrays) -> None:
        self._given = from_json(arrays["given"])

    def _spans(self, times: Floats) -> Iterator[tuple[Sequence[str], Span]]:
        yield from (([pattern], span) for pattern, spans in self._given.items() for span in spans)
        for window in self._windows:
            days = np.unique(times // _DAY)[:, None] + np.arange(-2 - window.duration // _DAY, 2)
            for day in np.unique(days).tolist():
                date = datetime.fromtimestamp(0, UTC) + timedelta(days=day)
                if DAYS[date.weekday()] in window.days:
                    start = datetime.combine(date, window.start, window.timezone).timestamp()
                    yield window.entities, (start, start + window.duration)
