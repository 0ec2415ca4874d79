"""CSV files: where the header is, what separates the fields, and the rows in blocks."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import BinaryIO, Self

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamkm.errors import UserError
from streamkm.files.columns import TIME_NAMES, folded
from streamkm.files.dates import looks_like_time
from streamkm.files.findings import Block, Tally
from streamkm.files.numerals import BLANKS
from streamkm.files.source import HEAD_BYTES, Source

BLOCK_BYTES = 1 << 22
_PREAMBLE_LINES = 50


@dataclass(frozen=True)
class Delimited:
    source: Source
    names: list[str]
    delimiter: str
    offset: int  # of the first byte after the header
    line: int  # the number of the line that starts there

    @classmethod
    def find(cls, source: Source, time_column: str | None) -> Self | None:
        """Find a header: the fullest of the first lines that name a time, or else stand above one."""
        lines = source.head().splitlines(keepends=True)[:_PREAMBLE_LINES]
        texts = [line.decode("utf-8-sig", "replace") for line in lines]
        csv.field_size_limit(2 * BLOCK_BYTES + HEAD_BYTES)
        time_names = [*TIME_NAMES, folded(time_column or "time")]
        candidates = []
        for delimiter in ",;\t|":
            reader = csv.reader(texts, delimiter=delimiter, skipinitialspace=True)
            rows = [(reader.line_num, row, any(map(looks_like_time, row))) for row in reader]
            for (end, row, dated), (_, below, next_dated) in pairwise([*rows, (0, [], False)]):
                named = any(folded(cell) in time_names for cell in row)
                if len(row) > 1 and not dated and (named or next_dated):
                    candidates.append((named, sum(map(bool, row)), -end, delimiter, _fitted(row, below)))
        if not candidates:
            return None
        _, _, end, delimiter, names = max(candidates)
        _decode(lines[-end - 1], -end)
        names = [" ".join(name.split()) for name in names]
        return cls(source, names, delimiter, sum(map(len, lines[:-end])), 1 - end)

    def sample(self) -> pa.Table:
        """The first rows, as text."""
        text = next(self._texts(HEAD_BYTES), b"\n")
        return self._block(text, self.line, dict.fromkeys(range(len(self.names)), False), ".", Tally()).rows

    def blocks(self, numeric: Mapping[int, bool], decimal: str, rejected: Tally) -> Iterator[Block]:
        """Read the given columns. Numeric ones come as text from a block with any cell that is not plain."""
        line = self.line
        for text in self._texts(BLOCK_BYTES):
            yield self._block(text, line, numeric, decimal, rejected)
            line += _count(text, _line_end(text))

    def _texts(self, size: int) -> Iterator[bytes]:
        stream = self.source.stream()
        stream.seek(self.offset)
        return _whole_rows(stream, size)

    def _block(
        self, text: bytes, line: int, numeric: Mapping[int, bool], decimal: str, rejected: Tally
    ) -> Block:
        if not text.isascii():
            _decode(text, line)
        if re.search(rb'[,;|] +"', text[:4096]):  # pyarrow sees no quote after a space
            text = re.sub(re.escape(self.delimiter).encode() + b' +"', self.delimiter.encode() + b'"', text)
        if _count(text, b'"') % 2:
            before, _, after = text.rpartition(b'"')
            if before[-1:] in (b"", b"\n", self.delimiter.encode()) and b"\n" in after.strip():
                line += before.count(b"\n")
                raise UserError(f"Line {line} opens a quote that is never closed. Close it or remove it.")
        width = len(self.names)

        @cache
        def widths() -> list[tuple[int, int]]:
            return list(self._widths(text, line))

        try:
            rows, ragged = self._parse(text, numeric, decimal)
        except pa.ArrowInvalid:
            rows, ragged = self._parse(text, dict.fromkeys(numeric, False), decimal)
        if ragged:
            odd = ((at, count) for at, count in widths() if count not in (0, width))
            rejected.add(
                ragged, (f"line {at}: {count} fields, but the header has {width}" for at, count in odd)
            )
        return Block(rows, lambda row: f"line {[at for at, count in widths() if count == width][row]}")

    def _parse(self, text: bytes, numeric: Mapping[int, bool], decimal: str) -> tuple[pa.Table, int]:
        ragged = 0

        def skip(row: pyarrow.csv.InvalidRow) -> str:
            nonlocal ragged
            ragged += bool(row.text.strip(f" \t{self.delimiter}"))
            return "skip"

        types = {str(column): pa.float64() if number else pa.string() for column, number in numeric.items()}
        names = list(map(str, range(len(self.names))))
        rows = pyarrow.csv.read_csv(
            pa.py_buffer(text),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter, newlines_in_values=True, invalid_row_handler=skip
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=types,
                include_columns=list(types),
                null_values=BLANKS,
                decimal_point=decimal,
            ),
        )
        return rows, ragged

    def _widths(self, text: bytes, line: int) -> Iterator[tuple[int, int]]:
        """Each row's first line and count of fields, which pyarrow does not tell."""
        reader = csv.reader(io.StringIO(text.decode(), newline=""), delimiter=self.delimiter)
        at = line
        for row in reader:
            yield at, len(row) if len(row) == len(self.names) or "".join(row).strip() else 0
            at = line + reader.line_num


def _fitted(header: list[str], row: list[str]) -> list[str]:
    """Allow for a delimiter that ends the header alone, or the rows alone."""
    if len(row) == len(header) + 1 and not row[-1]:
        return [*header, ""]
    return header[:-1] if len(row) == len(header) - 1 and not header[-1] else header


def _whole_rows(stream: BinaryIO, size: int) -> Iterator[bytes]:
    """Cut a stream into pieces, at line ends outside quotes."""
    rest = b""
    while more := stream.read(size):
        text = rest + more
        cut = text.rfind(end := _line_end(text)) + 1
        if _count(text, b'"', cut) % 2:
            ends, quotes = (np.flatnonzero(np.frombuffer(text, np.uint8) == ord(sign)) for sign in (end, '"'))
            outside = ends[quotes.searchsorted(ends) % 2 == 0]
            cut = int(outside[-1]) + 1 if len(outside) else cut
        if not cut and len(text) > BLOCK_BYTES:
            raise UserError(f"A line is longer than {BLOCK_BYTES >> 20} MiB, which is the limit for CSV.")
        if cut:
            yield text[:cut]
        rest = text[cut:]
    if rest:
        yield rest


def _count(text: bytes, sign: bytes, length: int = -1) -> int:
    """As `bytes.count`, at several times its speed."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8, length) == ord(sign))) if sign in text else 0


def _line_end(text: bytes) -> bytes:
    return b"\n" if b"\n" in text else b"\r"


def _decode(text: bytes, line: int) -> None:
    try:
        text.decode()
    except UnicodeDecodeError as error:
        line += text.count(b"\n", 0, error.start)
        raise UserError(f"Line {line} is not UTF-8 text. Save the file as CSV UTF-8.") from error
