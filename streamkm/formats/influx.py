"""InfluxDB line protocol, as Telegraf writes it."""

import re
from collections.abc import Iterator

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
    rf" ++(?P<fields>{_BARE_FIELD}(?:,{_BARE_FIELD})*+)(?: ++(?P<time>-?[0-9]++))?[ \r]*+(?:\n|\Z)",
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
