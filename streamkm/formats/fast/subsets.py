"""One template for JSON objects that each lack other values, and so would need a template apiece."""

import json
import re
from typing import Any

from streamkm.formats.fast.templates import Blank, Reading, Template
from streamkm.formats.holes import Piece, Token
from streamkm.formats.parsers import Parser

_MOST_FAMILIES = 256
_MOST_SHAPES = 256  # of a family; if its keys are not all known by then, they never recur
_MEMBER = re.compile(rb'(.*\{|.*(?=,))(?:, ?)?("[^"\\]*": ?)', re.DOTALL)


class Families:
    """Gathers the keys of shapes that differ only in which values they have."""

    def __init__(self) -> None:
        self._families: dict[bytes, tuple[int, object]] = {}  # their shapes so far, and a document of all

    def union(self, text: bytes, template: Template) -> bytes | None:
        """Note a new shape. After 8, 16, 32... of one family, give a piece that has all their values."""
        blanks, ending, _ = loosened(template)
        fixed = [blank.literal for blank in blanks if blank.token is not Token.OPTIONAL]
        key = b"".join([*fixed, ending]).translate(None, b", ")
        shapes, union = self._families.pop(key, (0, None))
        if len(self._families) == _MOST_FAMILIES:
            del self._families[next(iter(self._families))]
        try:
            shapes, union = shapes + 1, _merged(union, json.loads(text))
            if shapes < _MOST_SHAPES:
                self._families[key] = shapes, union
            if shapes < 8 or shapes.bit_count() > 1:
                return None
            written = json.dumps(union, ensure_ascii=False, separators=None if b'": ' in text else (",", ":"))
            return written.encode() + text[len(text.rstrip()) :]
        except ValueError:
            return None


def loosened(template: Template) -> Template:
    """Make each member that is only a value optional. The commas on either side of it are left out."""
    values = {cell.hole for plan in template.plans for cell in plan.cells}
    blanks: list[Blank] = []

    def trimmed(literal: bytes) -> bytes:
        return literal.lstrip(b", ") if blanks and blanks[-1].token is Token.OPTIONAL else literal

    for hole, blank in enumerate(template.blanks):
        if hole in values and blank.token is Token.SCALAR and (member := _MEMBER.fullmatch(blank.literal)):
            if before := trimmed(member[1]):
                blanks.append(Blank(before, Token.NOTHING, Reading.NOTHING, 0))
            blanks.append(Blank(member[2], Token.OPTIONAL, Reading.NUMBER, 0))
        else:
            blanks.append(blank._replace(literal=trimmed(blank.literal)))
    return Template(blanks, trimmed(template.ending), template.plans)


def is_sound(template: Template, piece: Piece, parser: Parser) -> bool:
    """Whether leaving out optional members loses their values, and changes nothing else."""
    optional = [index for index, blank in enumerate(template.blanks) if blank.token is Token.OPTIONAL]

    def series(kept: list[int]) -> list[object]:
        parts = [blank.literal + b"7" * (blank.token is not Token.NOTHING) for blank in template.blanks]
        for index in optional:
            parts[index] = b"\0"
        for index in kept:
            parts[index] = b"\0%s7\0" % template.blanks[index].literal
        text = re.sub(rb"(?<=\{)\0++|(?<!\0)\0++(?=\s*\})", b"", b"".join(parts) + template.ending)
        rows = parser.rows(piece.head + re.sub(rb"\0+", b",", text) + piece.tail)
        return [one for row in rows for one in row.series]

    full = series(optional)
    return len(optional) > 1 and all(
        len(some) == len(full) - len(optional) + 1 and set(some) <= set(full)
        for some in (series(optional[:1]), series(optional[-1:]))
    )


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merged(old.get(key), value) for key, value in new.items()}
    return new
