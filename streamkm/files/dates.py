"""Times as spreadsheets and dashboards write them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamkm.arrays import Floats
from streamkm.files.findings import CellError
from streamkm.formats.values import LATEST, number, timestamp, timestamps

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_DATE = re.compile(
    r"(?P<first>\d{1,4}|[a-z]{3,9})(?P<mark>[-/. ])(?P<second>\d\d?|[a-z]{3,9}),?[-/. ](?P<third>\d{1,4})"
    r"(?:(?:,? +@? *|t)(?P<hour>\d\d?)(?P<clock>:\d\d(?::\d\d(?:[.,]\d+)?)?)\s*(?P<half>[ap]m)?"
    r" ?(?P<offset>z|[-+]\d\d(?::?\d\d)?)? ?(?P<utc>utc|gmt)?)?",
    re.ASCII,
)
_WITHIN_HOUR = r"^(?P<h>[^:]*\d):(?P<m>[0-5]\d)(?::(?P<s>[0-5]\d(?:\.\d+)?))?(?P<rest>[^\d:,].*)?$"
_DAY_ZERO = datetime(1899, 12, 30)  # of spreadsheets' serial dates


class Dates(NamedTuple):
    """How to read a column of times."""

    zone: tzinfo = UTC
    order: str | None = None  # of day, month and year, where the year comes last
    serial: bool = False  # numbers are days, as a spreadsheet counts them

    def fitted(self, cells: Sequence[str]) -> Self:
        """Settle what these cells show."""
        fields = [match for match in map(_match, cells) if match and _is_in_doubt(match)]
        day_first = any(int(match["first"]) > 12 for match in fields)
        month_first = any(int(match["second"]) > 12 for match in fields)
        order = None if day_first == month_first else "dmy" if day_first else "mdy"
        counts = np.array([number(cell.replace(",", ".")) for cell in cells])
        days = (counts > 25_569) & (counts < 110_000)
        serial = days.sum() > 0.9 * len(cells) and bool((counts[days] % 1).any())
        return self._replace(order=self.order or order, serial=serial)

    def read(self, cells: pa.Array) -> Floats:
        """Give each cell's time in epoch seconds, or NaN."""
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("s"))
        if pa.types.is_string(cells.type):
            self.time(cells[0].as_py() or "")  # the casts would accept a rounded time
            for kind in pa.float64(), pa.timestamp("ns", "UTC"), pa.timestamp("ns"):
                with suppress(pa.ArrowInvalid):
                    cells[:1].cast(kind)  # a cast that fails takes long over each cell
                    cells = cells.cast(kind)
                    break
        if pa.types.is_timestamp(cells.type):
            if not cells.type.tz and self.zone is not UTC:
                cells = pc.assume_timezone(cells, str(self.zone), ambiguous="earliest", nonexistent="latest")
            micros = cells.cast(pa.timestamp("us", cells.type.tz), safe=False).cast(pa.int64())
            seconds = micros.to_numpy(zero_copy_only=False) / 1e6
            return np.where((seconds >= 0) & (seconds < LATEST), seconds, np.nan)
        if not pa.types.is_string(cells.type) and not self.serial:
            return timestamps(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
        return self._spelled(cells.cast(pa.string()).fill_null(""))

    def _spelled(self, cells: pa.Array) -> Floats:
        """Read each distinct hour once, and add the minutes and seconds to it."""
        parts = pc.extract_regex(cells, _WITHIN_HOUR)
        hour, minutes, seconds, rest = (pc.struct_field(parts, field) for field in range(4))
        hours = pc.coalesce(pc.binary_join_element_wise(hour, rest, ":00"), cells).dictionary_encode()
        times = np.array(list(map(self.time, hours.dictionary.to_pylist())), float)[np.asarray(hours.indices)]
        for part, unit in (minutes, 60), (seconds, 1):
            times += unit * np.asarray(pc.ascii_lpad(part, 1, "0").cast(pa.float64()).fill_null(0))
        return timestamps(times)

    def time(self, cell: str) -> float:
        """
        >>> Dates().time("1 Jan 2026 12:30 AM") == Dates().time("01.01.2026 00:30") == 1767227400
        True
        """
        if match := _match(cell):
            return timestamp(self._rfc3339(cell, match), self.zone)
        cell = cell.strip().replace(",", ".")
        if re.fullmatch(r"\d(\.\d{1,6})?E\+(09|1\d)", cell):
            raise CellError(cell, "is a time that a spreadsheet has rounded. Save the column in full digits.")
        if self.serial and 0 < (days := number(cell)) < 110_000:
            cell = (_DAY_ZERO + timedelta(seconds=round(days * 86400))).isoformat()
        return timestamp(cell, self.zone)

    def _rfc3339(self, cell: str, match: re.Match[str]) -> str:
        first, second, third = match["first"], match["second"], match["third"]
        if len(first) == 4 and first.isdigit():
            year, month, day = first, second, third
        elif _is_in_doubt(match) and not self.order:
            raise CellError(cell, "could have the day or the month first. Pass --date-order dmy or mdy.")
        elif first.isalpha() or (_is_in_doubt(match) and self.order == "mdy"):
            month, day, year = first, second, third
        else:
            day, month, year = first, second, third
        if month[:3] in _MONTHS:
            month = str(_MONTHS.index(month[:3]) + 1)
        hour = int(match["hour"] or 0)
        if match["half"]:
            hour = hour % 12 + 12 * (match["half"] == "pm")
        offset = match["offset"] or ("z" if match["utc"] else "")
        year = "20" + year if len(year) == 2 else year
        return f"{year}-{month:0>2}-{day:0>2}T{hour:02}{match['clock'] or ':00'}{offset}"


def looks_like_time(cell: str) -> bool:
    return bool(_match(cell) or re.fullmatch(r"1\d{9}(\d{3}){0,3}([.,]\d+)?", cell.strip()))


def lacks_zone(cell: str) -> bool:
    match = _match(cell)
    return bool(match and not (match["offset"] or match["utc"]))


def _match(cell: str) -> re.Match[str] | None:
    return _DATE.fullmatch(" ".join(cell.lower().split()))


def _is_in_doubt(match: re.Match[str]) -> bool:
    """Whether only a convention tells the day from the month. With points, the day always comes first."""
    return len(match["first"]) < 3 and match["second"].isdigit() and match["mark"] != "."
