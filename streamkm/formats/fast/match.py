"""The kernel that reads messages by their templates."""

from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Bytes, Codes, Floats, Ints
from streamkm.formats.columns import CELLS, MISSING, ROWS, Columns
from streamkm.formats.fast.order import copy, sort_fields, sort_json
from streamkm.formats.fast.scan import (
    ENDS_QUOTED,
    FAILED,
    PADDING,
    U,
    ends,
    is_prose,
    number,
    signed,
    stamp,
    word,
    zigzag,
)
from streamkm.formats.fast.templates import NONE, SAME, Reading
from streamkm.formats.holes import Place, Syntax, Token
from streamkm.formats.values import LARGEST, LATEST, epoch
from streamkm.formats.vocabulary import slot_of
from streamkm.jit import lean_kernel

READ, UNKNOWN_SHAPE, UNKNOWN_NAME, DOUBTFUL = range(4)

_NULL, _NAN = (U(int.from_bytes(text, "little")) for text in (b"null", b"NaN"))
_MINUS = ord("-")
_ENDS_TAG = ends(b", ")
_epoch = lean_kernel(epoch)


class Rules(NamedTuple):
    syntax: int
    whole: bool
    most_bytes: int
    most_values: int


class Scratch(NamedTuple):
    text: Bytes  # the message, padded
    spare: Bytes  # after UNKNOWN_NAME it holds the name,
    name_length: Ints  # and this its length
    members: Ints
    forks: Ints  # (forks, 3): a node yet to try, with its position and count of holes
    spans: Ints  # (holes, 2)
    numbers: Floats  # by hole


Tables = tuple[NDArray[Any], ...]
NameTable = tuple[Codes, Ints, Bytes, int]


@lean_kernel
def match(
    batch: tuple[Bytes, Ints, Ints, Floats],
    first: int,
    rules: Rules,
    tables: Tables,
    names: NameTable,
    scratch: Scratch,
    out: Columns,
) -> tuple[int, int]:
    """Read messages from `first` on. Return the first that the general path must take, and why."""
    data, start, end, time = batch
    text, used = scratch.text, out.used
    for message in range(first, len(start)):
        size = end[message] - start[message]
        if size > rules.most_bytes:
            return message, DOUBTFUL
        copy(data, start[message], end[message], text, 0)
        for at in range(PADDING):
            text[U(size + at)] = 0
        rows, cells, missing = used[ROWS], used[CELLS], used[MISSING]
        for attempt in range(2):
            verdict = _message(size, time[message], rules, tables, names, scratch, out)
            if verdict == READ:
                break
            used[ROWS], used[CELLS], used[MISSING] = rows, cells, missing
            if verdict != UNKNOWN_SHAPE or attempt or rules.syntax == Syntax.BINARY:
                return message, verdict
            sort(size, rules.syntax, scratch)
    return len(start), READ


@lean_kernel
def sort(size: int, syntax: int, scratch: Scratch) -> None:
    if syntax == Syntax.JSON:
        sort_json(scratch.text, size, scratch.spare, scratch.members)
    elif syntax == Syntax.LINES:
        sort_fields(scratch.text, size, scratch.spare, scratch.members)


@lean_kernel
def _message(
    size: int, time: float, rules: Rules, tables: Tables, names: NameTable, scratch: Scratch, out: Columns
) -> int:
    nodes, literals, plans, _ = tables
    first_row, room = out.used[ROWS], rules.most_values
    at, place = 0, signed(Place.START.value)
    while at < size:
        at, node = _walk(nodes, literals, nodes[place].child, at, size, scratch)
        if node == NONE:
            return UNKNOWN_SHAPE
        end = nodes[node]
        for plan in range(end.first, end.first + end.size):
            room -= max(plans[plan].last - plans[plan].first, 1)
            verdict = _write(plan, first_row, time, rules.whole, tables, names, scratch, out)
            if room < 0 or verdict != READ:
                return DOUBTFUL if room < 0 else verdict
        place = end.child
    complete = place == Place.START or place == Place.END
    return READ if complete and out.used[ROWS] > first_row else UNKNOWN_SHAPE


@lean_kernel
def _walk(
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
        start = end = at + node.length
        if start > size or not _equal(text, at, literals, node.start, node.length):
            end = FAILED
        elif node.token == Token.END:
            if start == size or node.child != Place.END:
                return start, index
            end = FAILED
        elif node.token != Token.NOTHING:
            end, numbers[U(holes)] = _hole(text, start, size, node.token, node.reading, node.size)
            spans[U(holes), 0], spans[U(holes), 1] = start, end
        if end == FAILED:
            index = node.sibling
            continue
        if node.sibling != NONE and pending < len(forks):
            forks[pending, 0], forks[pending, 1], forks[pending, 2] = node.sibling, at, holes
            pending += 1
        index, at, holes = node.child, end, holes + int(node.token != Token.NOTHING)


@lean_kernel
def _equal(text: Bytes, at: int, literals: Bytes, start: int, length: int) -> bool:
    while length >= 8:
        if word(text, at) != word(literals, start):
            return False
        at, start, length = at + 8, start + 8, length - 8
    return not (word(text, at) ^ word(literals, start)) & ((U(1) << U(8 * length)) - U(1))


@lean_kernel
def _hole(text: Bytes, start: int, size: int, token: int, reading: int, length: int) -> tuple[int, float]:
    """Where a hole ends, and its number if it has one."""
    if token == Token.SCALAR or token == Token.NUMBER:
        end, value = number(text, start)
        if end == FAILED and token == Token.SCALAR:
            bits = word(text, start)
            end = (
                start + 4
                if bits & U(0xFFFFFFFF) == _NULL
                else start + 3
                if bits & U(0xFFFFFF) == _NAN
                else end
            )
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


@lean_kernel
def _write(
    index: int,
    first_row: int,
    time: float,
    whole: bool,
    tables: Tables,
    names: NameTable,
    scratch: Scratch,
    out: Columns,
) -> int:
    """Add a row, as `Columns.add` would, unless anything about it is in doubt."""
    _, literals, plans, cells = tables
    plan, row, filled = plans[index], out.used[ROWS], out.used[CELLS]
    if row == len(out.time) or filled + plan.last - plan.first > len(out.value):
        return DOUBTFUL
    count = time if plan.time == NONE else scratch.numbers[plan.time]
    time = _epoch(count)
    if not (count > 0 and time < LATEST):
        return DOUBTFUL

    if plan.name == SAME:
        entity = out.entity[row - 1]
    else:
        start = end = 0
        if plan.name != NONE:
            start, end = scratch.spans[plan.name, 0], scratch.spans[plan.name, 1]
        if plan.length + end - start > len(scratch.spare):
            return DOUBTFUL
        copy(literals, plan.start, plan.start + plan.length, scratch.spare, 0)
        length = copy(scratch.text, start, end, scratch.spare, plan.length)
        slots, edges, pool, seed = names
        entity = slots[slot_of(slots, edges, pool, seed, scratch.spare, 0, length)]
        if entity < 0:
            scratch.name_length[0] = length
            return UNKNOWN_NAME
    model = entity if plan.model == NONE else plan.model

    for cell in range(plan.first, plan.last):
        hole = cells[U(cell)].hole
        value = cells[U(cell)].constant if hole == NONE else scratch.numbers[U(hole)]
        out.series[U(filled)], out.value[U(filled)] = cells[U(cell)].series, value + 0.0
        filled += int(abs(value) <= LARGEST)
    if whole and filled == out.used[CELLS]:
        return DOUBTFUL
    out.used[MISSING] += plan.last - plan.first - (filled - out.used[CELLS])
    if not whole and row > first_row:
        row -= int(
            out.entity[row - 1] == entity and out.model[row - 1] == model and out.time[row - 1] == time
        )
    out.entity[row], out.model[row], out.time[row], out.start[row + 1] = entity, model, time, filled
    out.used[ROWS], out.used[CELLS] = row + 1, filled
    return READ
