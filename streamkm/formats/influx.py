"""InfluxDB line protocol, as Telegraf writes it."""

import re
from collections.abc import Iterator

from streamkm.formats.holes import Hole, Piece, Place, Token
from streamkm.formats.points import Point, RefusalError
from streamkm.formats.values import DECIMAL

_MEASUREMENT = r"(?:[^\\, \n]++|\\[^\n])++"
_KEY = r"(?:[^\\,= \n]++|\\[^\n])++"
_TAG = re.compile(rf",({_KEY})=({_MEASUREMENT})")
_FIELD = re.compile(
    rf'({_KEY})=(?:({DECIMAL})[iu]?|"((?:[^"\\]++|\\.)*+)"|(?i:(t(?:rue)?)|(f(?:alse)?)|[+-]?(?:nan|inf(?:inity)?)))',
    re.DOTALL,
)
_BARE_FIELD = re.sub(r"\((?!\?)", "(?:", _FIELD.pattern)
_LINE = re.compile(
    rf"(?P<name>{_MEASUREMENT})(?P<tags>(?:,{_KEY}={_MEASUREMENT})*+)"
    rf" ++(?P<fields>{_BARE_FIELD}(?:,{_BARE_FIELD})*+)(?: ++(?P<time>{DECIMAL}))?[ \r]*+(?:\n|\Z)",
    re.DOTALL,
)
_BLANK = re.compile(r"(?:[ \t\r\n\ufeff]++|#[^\n]*+)*+")
_ESCAPE = re.compile(r"\\([,= ])")


def points(payload: bytes) -> Iterator[Point]:
    """
    >>> next(points(b'job\\\\ queue,host=a depth=12i,ok=true 1767225600'))[:4]
    ('job queue', {'host': 'a'}, '1767225600', {'depth': '12', 'ok': True})
    """
    try:
        source = payload.decode()
    except UnicodeDecodeError:
        raise RefusalError("malformed", "the text is not UTF-8") from None
    for line in _lines(source):
        tags = {_plain(key): _plain(value) for key, value in _TAG.findall(line["tags"])}
        fields = {
            _plain(key): True if true else False if false else digits or quoted
            for key, digits, quoted, true, false in _FIELD.findall(line["fields"])
        }
        yield Point(_plain(line["name"]), tags, line["time"], fields)


def pieces(payload: bytes) -> Iterator[Piece]:
    at = 0
    for line in _lines(payload.decode("latin-1")):  # a character a byte
        text, at = payload[at : line.end()], line.end()
        yield Piece(text, after=Place.START if text.endswith(b"\n") else Place.END)
    if at < len(payload):
        yield Piece(payload[at:], punctuation=True)


def holes(payload: bytes) -> Iterator[Hole]:
    source = payload.decode("latin-1")
    for line in _lines(source):
        for tag in _TAG.finditer(source, *line.span("tags")):
            if "\\" not in tag[2]:
                yield Hole(*tag.span(2), Token.TAG)
        for field in _FIELD.finditer(source, *line.span("fields")):
            if field[2]:
                yield Hole(*field.span(2), Token.NUMBER)
            elif field[3] and "\\" not in field[3]:
                yield Hole(*field.span(3), Token.QUOTED)
        if line["time"]:
            yield Hole(*line.span("time"), Token.NUMBER)


def _lines(source: str) -> Iterator[re.Match[str]]:
    at = 0
    while (blank := _BLANK.match(source, at)) and (at := blank.end()) < len(source):
        if not (line := _LINE.match(source, at)):
            number = source.count("\n", 0, at) + 1
            raise RefusalError("malformed", f"line {number} is not `measurement,tag=a field=1 timestamp`")
        yield line
        at = line.end()


def _plain(name: str) -> str:
    return _ESCAPE.sub(r"\1", name) if "\\" in name else name
