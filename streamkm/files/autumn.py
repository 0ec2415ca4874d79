"""The hour that local clocks show twice, when summer time ends."""

from collections.abc import Callable
from datetime import tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamkm.arrays import Codes, Floats
from streamkm.errors import UserError


class RepeatedHour:
    """Tells the two hours apart by the order of the rows: each series goes one way through time."""

    def __init__(self, zone: tzinfo) -> None:
        self._zone = str(zone)
        self._direction = 0  # 1 for oldest first, -1 for newest first
        self._reached: dict[int, float] = {}  # by series: its latest time in such an hour

    def resolve(self, times: Floats, series: Codes, place: Callable[[int], str]) -> Floats:
        """Take a block's times, read as in the first of the two hours."""
        known = np.nan_to_num(times).astype(np.int64)
        local = pc.local_timestamp(pa.array(known, pa.timestamp("s", self._zone)))
        shift = np.asarray(pc.assume_timezone(local, self._zone, ambiguous="latest").cast(pa.int64())) - known
        self._direction = way = self._direction or (-1 if np.nansum(np.sign(np.diff(times))) < 0 else 1)
        times = times.copy()
        for row in np.flatnonzero(shift).tolist():
            reached = self._reached.get(series[row], -way * np.inf)
            both = (times[row], times[row] + shift[row])[::way]
            if not (onward := [time for time in both if way * time > way * reached]):
                raise UserError(
                    f"The time at {place(row)} comes twice in {self._zone}, as summer time ends, and the "
                    "order of the rows does not tell which is meant. Export the times in UTC."
                )
            times[row] = self._reached[series[row]] = onward[0]
        return times
