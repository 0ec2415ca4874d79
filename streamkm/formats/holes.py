"""The parts of a message that may differ in the next one of the same shape."""

from enum import IntEnum
from typing import NamedTuple


class Syntax(IntEnum):
    BINARY = 0
    JSON = 1
    LINES = 2


class Token(IntEnum):
    """How a hole is written, and so where it ends."""

    NOTHING = 0
    NUMBER = 1  # as JSON has it
    QUOTED = 2  # text up to a double quote, with no escapes
    TAG = 3  # text up to a comma or a space, with no escapes
    SIZED = 4  # text of a known length
    OPAQUE = 5  # bytes of a known length, which no parser reads
    DOUBLE = 6
    FLOAT = 7
    INT64 = 8
    UINT64 = 9
    ZIGZAG = 10
    SCALAR = 11  # a JSON number, null or NaN
    OPTIONAL = 12  # a SCALAR whose literal is its key; the two may be absent
    END = 13  # no hole: the template ends here


class Hole(NamedTuple):
    start: int
    end: int
    token: Token
    null: int = (
        -1
    )  # in an Avro union with null: the first byte where it is null, 0 or 2; else it is the other


class Place(IntEnum):
    """Where in a message a piece may stand. A message may end at START or END."""

    START = 0
    ITEM = 1  # in a JSON array, before an item
    GAP = 2  # and after one
    END = 3


class Piece(NamedTuple):
    """A part of a message that means the same beside any others: a line, or an item of a batch."""

    text: bytes
    before: Place = Place.START
    after: Place = Place.END
    head: bytes = b""  # with these around it, it is a message
    tail: bytes = b""
    punctuation: bool = False  # it holds no samples


def varint(data: bytes, at: int) -> tuple[int, int]:
    """Read a base-128 number of up to ten bytes; return it and its end.

    >>> varint(bytes([0xAC, 0x02]), 0)
    (300, 2)
    """
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << (7 * count)
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number does not end")
