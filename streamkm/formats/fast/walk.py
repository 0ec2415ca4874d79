"""The kernel that finds the template of one piece of a message, and reads its holes."""

from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Bytes, Floats, Ints
from streamkm.formats.fast.scan import (
    ENDS_QUOTED,
    FAILED,
    U,
    ends,
    equal,
    head,
    is_prose,
    number,
    signed,
    stamp,
    word,
    zigzag,
)
from streamkm.formats.fast.templates import NONE, Reading
from streamkm.formats.holes import Place, Token
from streamkm.jit import lean_kernel

_NULL, _NAN = (U(int.from_bytes(text, "little")) for text in (b"null", b"NaN"))
_MINUS, _COMMA, _SPACE, _QUOTE, _BRACE, _UNBRACE = b'-, "{}'
_ENDS_TAG = ends(b", ")


class Scratch(NamedTuple):
    text: Bytes  # the message, padded
    spare: Bytes  # after UNKNOWN_NAME it holds the name,
    name_length: Ints  # and this its length
    members: Ints
    forks: Ints  # (forks, 3): a node yet to try, with its position and count of holes
    spans: Ints  # (holes, 2); empty for an absent member
    numbers: Floats  # by hole


@lean_kernel
def walk(
    nodes: NDArray[Any], literals: Bytes, index: int, at: int, size: int, scratch: Scratch
) -> tuple[int, int]:
    """Match the piece at `at`, depth first, and read its holes. Return its end and last node."""
    text, forks, spans, numbers = scratch.text, scratch.forks, scratch.spans, scratch.numbers
    holes = pending = 0
    while True:
        while index == NONE:
            if not pending:
                return at, NONE
            pending -= 1
            index, at, holes = forks[pending, 0], forks[pending, 1], forks[pending, 2]
        node = nodes[U(index)]
        optional = node.token == Token.OPTIONAL
        first = _next_member(text, at) if optional else at
        start = end = first + node.length
        if first == FAILED or start > size or not equal(text, first, literals, node.start, node.length):
            end = first if optional else FAILED
            if optional:
                numbers[U(holes)], spans[U(holes), 0], spans[U(holes), 1] = nan, end, end
        elif node.token == Token.END:
            if start == size or node.child != Place.END:
                return start, index
            end = FAILED
        elif node.null != NONE and text[U(start)] != 2 - node.null:
            end = start + 1 if start < size and text[U(start)] == node.null else FAILED
            numbers[U(holes)], spans[U(holes), 0], spans[U(holes), 1] = nan, start, end
        elif node.token != Token.NOTHING:
            start += int(node.null != NONE)
            end, numbers[U(holes)] = _hole(text, start, size, node.token, node.reading, node.size)
            spans[U(holes), 0], spans[U(holes), 1] = start, end
            end = _next_member(text, end) if optional and end != FAILED else end
        if end == FAILED:
            index = node.sibling
            continue
        if node.sibling != NONE and pending < len(forks):
            forks[pending, 0], forks[pending, 1], forks[pending, 2] = node.sibling, at, holes
            pending += 1
        index, at, holes = node.child, end, holes + int(node.token != Token.NOTHING)


@lean_kernel
def _next_member(text: Bytes, at: int) -> int:
    """Where the object's next member starts, or the object ends."""
    if text[U(at - 1)] in (_BRACE, _COMMA, _SPACE) or text[U(at)] == _UNBRACE:
        return at
    start = at + 1 + int(text[U(at + 1)] == _SPACE)
    return start if text[U(at)] == _COMMA and text[U(start)] == _QUOTE else FAILED


@lean_kernel
def _hole(text: Bytes, start: int, size: int, token: int, reading: int, length: int) -> tuple[int, float]:
    """Where a hole ends, and its number if it has one."""
    if token == Token.SCALAR or token == Token.NUMBER or token == Token.OPTIONAL:
        end, value = number(text, start)
        if end == FAILED and token != Token.NUMBER:
            end = start + 4 if head(text, start, 4) == _NULL else end
            end = start + 3 if head(text, start, 3) == _NAN else end
        return FAILED if reading == Reading.NAME and text[U(start)] == _MINUS else end, value  # -0 is "0"
    if token == Token.ZIGZAG:
        end, value = zigzag(text, start)
        return end if end <= size else FAILED, value
    end = start + length
    if end > size:
        return FAILED, nan
    if token == Token.DOUBLE:
        return end, U(word(text, start)).view(np.float64)
    if token == Token.FLOAT:
        return end, np.float64(np.uint32(word(text, start)).view(np.float32))
    if token == Token.INT64 or token == Token.UINT64:
        count = signed(word(text, start))
        return end if count >= 0 or token == Token.INT64 else FAILED, float(count)
    return (end, nan) if token == Token.OPAQUE else _text(text, start, end, token, reading)


@lean_kernel
def _text(text: Bytes, start: int, end: int, token: int, reading: int) -> tuple[int, float]:
    stops = _ENDS_TAG if token == Token.TAG else ENDS_QUOTED
    if reading == Reading.NUMBER or reading == Reading.STAMP:
        stop, value = number(text, start) if reading == Reading.NUMBER else stamp(text, start)
        if stop != FAILED and (stop == end if token == Token.SIZED else stops[text[U(stop)]]):
            return stop, value
    while token != Token.SIZED and not stops[text[U(end)]]:
        end += 1
    if reading == Reading.NOTHING:
        bits = 0
        for at in range(start, end):
            bits |= text[U(at)]
        valid = bits < 128
    else:  # a name's bytes need no check: only those of a known name are accepted
        valid = reading == Reading.NAME or (reading == Reading.NUMBER and is_prose(text, start, end))
    return end if valid and end > start else FAILED, nan
