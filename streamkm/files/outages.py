"""A list of known outages."""

import csv
import math
from pathlib import Path

from streamkm.errors import UserError
from streamkm.files.columns import ENTITY_NAMES, Hints, folded
from streamkm.files.dates import Dates
from streamkm.files.findings import CellError, Outage
from streamkm.files.text import quoted


def read_outages(path: Path, hints: Hints) -> list[Outage]:
    """Read a CSV file with the columns start and end, and perhaps entity and causes."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot read {path} as UTF-8 text: {error}.") from error
    headers = (
        (number, delimiter, names)
        for number, line in enumerate(lines[:50])
        for delimiter in ",;\t"
        if {"start", "end"} <= set(names := list(map(folded, line.split(delimiter))))
    )
    if not (header := next(headers, None)):
        raise UserError(f"{path} needs a header row with the columns start and end, and perhaps entity.")
    number, delimiter, names = header
    reader = csv.DictReader(
        lines[number + 1 :], names, restval="", delimiter=delimiter, skipinitialspace=True
    )
    rows = [(number + 1 + reader.line_num, row) for row in reader if any(row[n].strip() for n in names)]
    ends = [row[end] for _, row in rows for end in ("start", "end")]
    dates = Dates(hints.zone, hints.date_order).fitted(ends)
    entity = next(
        (name for name in (folded(hints.entity_column or "entity"), *ENTITY_NAMES) if name in names), ""
    )

    outages = []
    for line, row in rows:
        try:
            start, end = dates.time(row["start"]), dates.time(row["end"])
            if not start <= end:
                raise CellError(
                    row["start" if math.isnan(start) else "end"], "is not a time, or ends too early."
                )
        except CellError as error:
            raise UserError(f"At line {line} of {path}: {quoted(error.value)} {error}") from error
        pattern = row[entity].strip() if entity else ""
        outages.append(Outage(pattern or "*", start, end, row.get("causes", "")))
    return outages
