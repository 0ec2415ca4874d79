"""Learning a template by experiment.

Every hole of a message is filled with a mark of its own, and the general path decodes the result. Where a
mark comes out shows what its hole is: a value, the time, the entity, part of a metric's name (then it is no
hole after all), or nothing. A second set of marks tells holes from constants that merely look like marks.
"""

import re
import struct
from collections.abc import Sequence
from itertools import islice
from math import isnan

from streamkm.formats.fast.templates import NONE, SAME, Blank, Cell, Plan, Reading, Template
from streamkm.formats.holes import Hole, Piece, Token
from streamkm.formats.parsers import Parser
from streamkm.formats.points import Row, text
from streamkm.formats.values import number
from streamkm.formats.vocabulary import Vocabulary

MOST_HOLES = 20_000

_FIRST_NUMBER = 9_000_000  # marks are exact even as 32-bit floats
_FIRST_LETTER = 0x1000  # and take three bytes as text
_MARK = re.compile(r"9[0-9]{6}|[\u1000-\ud7ff]")
_PACKING = {Token.DOUBLE: "<d", Token.FLOAT: "<f", Token.INT64: "<q", Token.UINT64: "<Q"}
_TEXTS = (Token.QUOTED, Token.TAG, Token.SIZED)
_NUMERALS = (Token.NUMBER, Token.SCALAR)


class Learner:
    def __init__(self, parser: Parser, vocabulary: Vocabulary) -> None:
        self._parser, self._vocabulary = parser, vocabulary

    def template(self, piece: Piece) -> Template | None:
        """May raise `RefusalError`, if the piece does not decode alone or with marks in it."""
        if piece.punctuation:
            return Template([], piece.text, [])
        holes = list(islice(filter(_has_room, self._parser.holes(piece.text)), MOST_HOLES + 1))
        if len(holes) > MOST_HOLES:
            return None
        for _ in range(3):  # text that looks like a mark could keep this going for as long as holes last
            rows = self._probe(piece, holes, 0)
            literal = _literal(piece.text, holes, rows)
            if not literal:
                break
            holes = [hole for index, hole in enumerate(holes) if index not in literal]
        else:
            return None

        readings: dict[int, Reading] = {}
        others = self._probe(piece, holes, 1)
        if [(row.series, row.model) for row in rows] != [(row.series, row.model) for row in others]:
            return None
        plans: list[Plan] = []
        for index, (row, other) in enumerate(zip(rows, others, strict=True)):
            if not row.entity or (row.time is not None and row.time == other.time):
                return None
            plan = self._plan(piece.text, holes, row, other, readings)
            repeated = index and (row.entity, other.entity) == (
                rows[index - 1].entity,
                others[index - 1].entity,
            )
            plans.append(plan._replace(name=SAME) if repeated else plan)

        blanks, at = [], 0
        for index, hole in enumerate(holes):
            reading = readings.get(index, Reading.NOTHING)
            is_value = hole.token is not Token.SCALAR or reading is Reading.NUMBER
            size = hole.end - hole.start if hole.token in (Token.SIZED, Token.OPAQUE) else 0
            size = struct.calcsize(_PACKING[hole.token]) if hole.token in _PACKING else size
            token = hole.token if is_value else Token.NUMBER
            blanks.append(Blank(piece.text[at : hole.start], token, reading, size, hole.null))
            at = hole.end
        return Template(blanks, piece.text[at:], plans)

    def _probe(self, piece: Piece, holes: Sequence[Hole], trial: int) -> list[Row]:
        parts, at = [piece.head], 0
        for index, hole in enumerate(holes):
            parts += piece.text[at : hole.start], _mark(hole, 2 * index + trial)
            at = hole.end
        return self._parser.rows(b"".join([*parts, piece.text[at:], piece.tail]))

    def _plan(
        self, data: bytes, holes: Sequence[Hole], row: Row, other: Row, readings: dict[int, Reading]
    ) -> Plan:
        prefix, name, time = row.entity.encode(), NONE, NONE
        if row.entity != other.entity:
            name = _marks(row.entity, holes)[-1]
            prefix = prefix.removesuffix(_mark(holes[name], 2 * name))
            readings[name] = Reading.NAME
        if row.time is not None:
            (time,) = _marks(text(row.time), holes)
            start, end, token, _ = holes[time]
            is_stamp = token in _TEXTS and isnan(number(data[start:end].decode()))
            readings[time] = Reading.STAMP if is_stamp else Reading.NUMBER
        cells = []
        for series, value, second in zip(row.series, row.values, other.values, strict=True):
            hole = NONE
            if text(value) != text(second):
                (hole,) = _marks(text(value), holes)
                readings[hole] = Reading.NUMBER
            cells.append(Cell(self._vocabulary.of_series(series), hole, number(value)))
        return Plan(prefix, name, self._vocabulary.of_name(row.model) if row.model else NONE, time, cells)


def _has_room(hole: Hole) -> bool:
    return hole.token is not Token.SIZED or hole.end - hole.start >= 3


def _mark(hole: Hole, serial: int) -> bytes:
    if hole.null != NONE:
        return bytes([2 - hole.null]) + _mark(hole._replace(null=NONE), serial)
    count, size = _FIRST_NUMBER + serial, hole.end - hole.start
    if hole.token in _TEXTS:
        return chr(_FIRST_LETTER + serial).encode().ljust(size if hole.token is Token.SIZED else 0, b"_")
    if hole.token in _PACKING:
        return struct.pack(_PACKING[hole.token], count)
    if hole.token is Token.ZIGZAG:
        return bytes((2 * count >> shift & 127) | (shift < 21) << 7 for shift in (0, 7, 14, 21))
    return bytes(size) if hole.token is Token.OPAQUE else b"%d" % count


def _marks(words: str, holes: Sequence[Hole]) -> list[int]:
    """The holes whose marks these words seem to hold."""
    found = _MARK.findall(words)
    serials = [int(mark) - _FIRST_NUMBER if len(mark) > 1 else ord(mark) - _FIRST_LETTER for mark in found]
    return [serial // 2 for serial in serials if serial < 2 * len(holes)]


def _literal(data: bytes, holes: Sequence[Hole], rows: Sequence[Row]) -> set[int]:
    """The holes that must stay as they are: those in names, and those that no kernel could read."""
    words = {row.model for row in rows}
    words |= {word for row in rows for s in row.series for tag in ((s.name,), *s.tags) for word in tag}
    literal, names = set(_marks(" ".join(words), holes)), set()
    for entity in {row.entity for row in rows}:
        marks = _marks(entity, holes)
        is_text = marks and holes[marks[-1]].token in (*_TEXTS, *_NUMERALS)
        if is_text and entity.encode().endswith(_mark(holes[marks[-1]], 2 * marks[-1])):
            names.add(marks.pop())
        literal.update(marks)
    values = set(_marks(" ".join(text(value) for row in rows for value in row.values), holes))
    for index, (start, end, token, null) in enumerate(holes):
        if token in _TEXTS and index not in names and not data[start:end].isascii():
            literal.add(index)
        is_null = token is Token.SCALAR and not data[end - 1 : end].isdigit()
        if index not in values and (is_null or (null != NONE and data[start] == null)):
            literal.add(index)
    return literal
