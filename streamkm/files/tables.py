"""From the rows of a CSV or Parquet file to samples."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamkm.arrays import Bools, Codes, Floats, Ints
from streamkm.errors import UserError
from streamkm.files.autumn import RepeatedHour
from streamkm.files.columns import Cells, Hints, assign, folded
from streamkm.files.dates import Dates, lacks_zone
from streamkm.files.delimited import Delimited
from streamkm.files.findings import Block, CellError, Findings, Marks, Tally
from streamkm.files.keys import Keys
from streamkm.files.numerals import BLANKS, Numerals, decimal_mark, usual_unit
from streamkm.files.parquet import Parquet
from streamkm.files.text import listed, quoted
from streamkm.formats.settings import InputSettings
from streamkm.formats.values import LARGEST
from streamkm.rows import Labels, Rows, Samples

SAMPLE_CELLS = 20_000
_VERDICTS = dict.fromkeys(["yes", "y", "anomaly", "anomalous", "abnormal", "outage", "incident"], "1")
_VERDICTS |= dict.fromkeys(["no", "n", "normal", "ok"], "0")


class Table:
    def __init__(self, sheet: Delimited | Parquet, settings: InputSettings, hints: Hints) -> None:
        self._sheet, self._settings = sheet, settings
        self.progress = sheet.source.progress
        self.names = _distinct(sheet.names)
        sample = sheet.sample()
        first = sample[: max(SAMPLE_CELLS // len(self.names), 50)]
        cells = dict(enumerate(column.to_pylist() for column in first.columns))
        self.columns = columns = assign(sheet.names, cells, self._peers, settings, hints)
        self._decimal = hints.decimal or decimal_mark([cells[c] for c in columns.metrics], sheet.delimiter)
        self._numerals = {c: Numerals(self._decimal, usual_unit(cells[c][:100])) for c in columns.metrics}
        times = sample[columns.time[0]].unique().to_pylist()
        self._dates = Dates(hints.zone, hints.date_order).fitted(times[:: len(times) // 500 + 1])
        self._keys = Keys(self.names, columns, settings)
        self._local = self._dates.serial or any(map(lacks_zone, times[:5]))

        self.notes = []
        if self._local:
            self.notes.append(f"Times name no zone, and were read as {hints.zone}. --timezone changes that.")
        if columns.entity and (owner := self.names[columns.entity[0]]).lower() != "entity":
            self.notes.append(f"Entities are named by the column {quoted(owner)}.")
        if ignored := [self.names[c] for c in columns.ignored if sheet.names[c]]:
            self.notes.append(f"Columns not used as metrics: {listed(ignored)}.")
        if "label" in map(folded, ignored):
            self.notes.append("To measure detection against the labels, pass --label-column label.")

    def samples(self, findings: Findings) -> Iterator[Samples]:
        columns = self.columns
        findings.notes += self.notes
        numeric = dict.fromkeys(columns.time + columns.label + columns.causes + self._keys.columns, False)
        numeric |= {
            column: bool(numerals.decimal) and not numerals.unit
            for column, numerals in self._numerals.items()
        }
        autumn = RepeatedHour(self._dates.zone)
        for block in self._sheet.blocks(numeric, self._decimal or ".", findings.rejected):
            if len(block.rows):
                time, keys = self._times(block), self._keys.of(block.rows)
                if self._local and self._dates.zone is not UTC:
                    time = autumn.resolve(time, keys, block.place)
                yield self._samples(block, time, keys, findings)

    def _peers(self, time: list[int], others: list[int]) -> Cells:
        found, first = [], None
        for rows, _ in self._sheet.blocks(dict.fromkeys(time + others, False), ".", Tally()):
            times = rows[str(time[-1])]
            first = first or times[:2000].unique()[:20]
            found.append(rows.filter(pc.is_in(times, first)))
            if sum(map(len, found)) > SAMPLE_CELLS:
                break
        return {c: [str(cell) for rows in found for cell in rows[str(c)].to_pylist()] for c in time + others}

    def _samples(self, block: Block, time: Floats, keys: Codes, findings: Findings) -> Samples:
        count, width = len(block.rows), len(self._numerals)
        entity, model, metric = self._keys.read(keys)
        usable = ~np.isnan(time) & (entity.codes >= 0)
        values = np.stack([self._values(block, column, usable, findings) for column in self._numerals], 1)
        missing = ~(np.abs(values) <= LARGEST)
        np.putmask(values, missing, np.nan)
        start = np.arange(count + 1) * width
        samples = Rows(entity, model, time, np.zeros(count, bool), start, metric, values.ravel())
        rows = np.flatnonzero(usable)
        if len(rows) < count:
            self._reject(block, np.flatnonzero(~usable), time, findings)
            samples, missing = samples.take(rows), missing[rows]
        findings.missing += int(np.count_nonzero(missing))
        if self.columns.label:
            findings.marks.append(self._marks(block, rows, samples))
        return samples

    def _times(self, block: Block) -> Floats:
        first, *rest = (_cells(block, column) for column in self.columns.time)
        cells = reduce(
            lambda day, hour: pc.binary_join_element_wise(day.cast(pa.string()), hour, " "), rest, first
        )
        with self._located(block, self.columns.time[0]):
            return self._dates.read(cells)

    def _values(self, block: Block, column: int, usable: Bools, findings: Findings) -> Floats:
        cells = _cells(block, column)
        if pa.types.is_floating(cells.type):
            return np.asarray(cells)
        cells = pc.if_else(usable, cells.cast(pa.string()), None)
        with self._located(block, column):
            values, junk = self._numerals[column].read(cells)
        examples = (f"{self._cell(block, row, column)} is not a number" for row in junk)
        findings.unreadable.add(len(junk), examples)
        return values

    def _reject(self, block: Block, rows: Ints, time: Floats, findings: Findings) -> None:
        cells = (column.cast(pa.string()).fill_null("") for column in block.rows.take(rows).columns)
        rows = rows[np.asarray(pc.match_substring_regex(pc.binary_join_element_wise(*cells, ""), r"\S"))]
        limit = self._settings.limits.name_length
        examples = (
            f"{self._cell(block, row, self.columns.time[-1])} is not a time from 1970 to 2200"
            if np.isnan(time[row])
            else f"{block.place(row)}: a name is empty, or longer than {limit} characters"
            for row in rows
        )
        findings.rejected.add(len(rows), examples)

    def _marks(self, block: Block, rows: Ints, samples: Samples) -> Marks:
        [column] = self.columns.label
        labels = _encoded(_cells(block, column).take(rows))
        with self._located(block, column):
            truth = np.array(list(map(_truth, labels.values)))[labels.codes]
        causes = [_encoded(_cells(block, column).take(rows)) for column in self.columns.causes]
        return Marks(samples.entity, samples.time, truth, causes[0] if causes else None)

    def _cell(self, block: Block, row: int, column: int) -> str:
        value = _cells(block, column)[row : row + 1].cast(pa.string()).fill_null("")[0].as_py()
        return f"{block.place(row)}: {quoted(value)} in column {quoted(self.names[column])}"

    @contextmanager
    def _located(self, block: Block, column: int) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            texts = [str(cell).strip() for cell in _cells(block, column).to_pylist()]
            row = texts.index(error.value.strip()) if error.value.strip() in texts else 0
            raise UserError(f"At {self._cell(block, row, column)} {error}") from error


def _cells(block: Block, column: int) -> pa.Array:
    cells = block.rows[str(column)]
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def _encoded(cells: pa.Array) -> Labels[str]:
    encoded = cells.cast(pa.string()).fill_null("").dictionary_encode()
    return Labels(encoded.indices.to_numpy(), encoded.dictionary.to_pylist())


def _truth(cell: str) -> float:
    value = Numerals(".").value(_VERDICTS.get(cell.strip().lower(), cell))
    if np.isnan(value) and cell.strip() not in BLANKS:
        raise CellError(cell, "is not a label. Write 1 in an outage, 0 outside one, or nothing if unknown.")
    return value


def _distinct(names: Sequence[str]) -> list[str]:
    """Number the repeats of a name, as in an export of several series that are all called Value."""
    seen = Counter[str]()
    numbered = []
    for name in names:
        seen[name] += 1
        numbered.append(f"{name} ({seen[name]})" if seen[name] > 1 else name)
    return numbered
