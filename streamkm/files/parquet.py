"""Parquet files, in blocks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate, repeat

import pyarrow as pa
import pyarrow.parquet

from streamkm.errors import UserError
from streamkm.files.findings import Block, Tally
from streamkm.files.source import Source

BLOCK_VALUES = 1 << 19


class Parquet:
    delimiter = ","

    def __init__(self, source: Source) -> None:
        self.source = source
        with self._explained():
            self._file = pyarrow.parquet.ParquetFile(source.file, buffer_size=1 << 16, pre_buffer=False)
        flat = self._file.schema_arrow.empty_table().flatten()
        self.names: list[str] = [name.removeprefix("metrics.") for name in flat.column_names]
        self._size = max(BLOCK_VALUES // max(len(self.names), 1), 1)

    def sample(self) -> pa.Table:
        """The first rows, as text."""
        rows = next(self._tables(), self._file.schema_arrow.empty_table().flatten())[:2000]
        texts = [_plain(column, False).cast(pa.string()).fill_null("") for column in rows.columns]
        return pa.table(texts, names=self.names)

    def blocks(self, numeric: Mapping[int, bool], decimal: str, rejected: Tally) -> Iterator[Block]:
        for first, table in zip(accumulate(repeat(self._size), initial=1), self._tables(), strict=False):
            rows = pa.table({str(c): _plain(table[c], number) for c, number in numeric.items()})
            yield Block(rows, lambda row, first=first: f"row {first + row}")  # type: ignore[misc]

    def _tables(self) -> Iterator[pa.Table]:
        with self._explained():
            for batch in self._file.iter_batches(self._size, use_threads=False):
                batch.validate(full=True)
                yield pa.table(batch).flatten()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise UserError(
                f"The Parquet data in {self.source.name} is damaged or cut short: {error}"
            ) from error


def _plain(column: pa.ChunkedArray, numeric: bool) -> pa.ChunkedArray:
    """The column as floats, times or text."""
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column
    try:
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        return column.cast(pa.float64(), safe=False) if numeric and is_number else column.cast(pa.string())
    except pa.ArrowException:  # lists, maps and raw bytes
        return pa.chunked_array([pa.repeat(str(kind), len(column))])
