"""The kernel that reads messages by their templates."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from streamkm.arrays import Bytes, Codes, Floats, Ints
from streamkm.formats.columns import CELLS, MISSING, ROWS, Columns
from streamkm.formats.fast.order import copy, sort_fields, sort_json
from streamkm.formats.fast.scan import PADDING, U, signed
from streamkm.formats.fast.templates import LOOSE, NONE, SAME
from streamkm.formats.fast.walk import Scratch, walk
from streamkm.formats.holes import Place, Syntax
from streamkm.formats.values import LARGEST, LATEST, epoch
from streamkm.formats.vocabulary import slot_of
from streamkm.jit import lean_kernel

READ, UNKNOWN_SHAPE, UNKNOWN_NAME, DOUBTFUL = range(4)

_epoch = lean_kernel(epoch)


class Rules(NamedTuple):
    syntax: int
    whole: bool
    most_bytes: int
    most_values: int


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
            verdict = _message(size, time[message], attempt, rules, tables, names, scratch, out)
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
    size: int,
    time: float,
    is_sorted: int,
    rules: Rules,
    tables: Tables,
    names: NameTable,
    scratch: Scratch,
    out: Columns,
) -> int:
    nodes, literals, plans, _ = tables
    first_row, room = out.used[ROWS], rules.most_values
    at, place = 0, signed(Place.START.value)
    while at < size:
        start, node = at, NONE
        for root in range(place, LOOSE * (1 + is_sorted), LOOSE):
            at, node = walk(nodes, literals, nodes[root].child, start, size, scratch)
            if node != NONE:
                break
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
        if plan.length + end - start + PADDING > len(scratch.spare):
            return DOUBTFUL
        copy(literals, plan.start, plan.start + plan.length, scratch.spare, 0)
        length = copy(scratch.text, start, end, scratch.spare, plan.length)
        slots, edges, pool, seed = names
        entity = slots[slot_of(slots, edges, pool, seed, scratch.spare, 0, length)]
        if entity < 0:
            scratch.name_length[0] = length
            return UNKNOWN_NAME
    model = entity if plan.model == NONE else plan.model

    absent = 0
    for cell in range(plan.first, plan.last):
        hole = cells[U(cell)].hole
        value = cells[U(cell)].constant if hole == NONE else scratch.numbers[U(hole)]
        out.series[U(filled)], out.value[U(filled)] = cells[U(cell)].series, value + 0.0
        if abs(value) <= LARGEST:
            filled += 1
        elif hole != NONE:
            absent += int(scratch.spans[hole, 0] == scratch.spans[hole, 1])
    if (whole or absent) and filled == out.used[CELLS]:
        return DOUBTFUL
    out.used[MISSING] += plan.last - plan.first - absent - (filled - out.used[CELLS])
    if not whole and row > first_row:
        row -= int(
            out.entity[row - 1] == entity and out.model[row - 1] == model and out.time[row - 1] == time
        )
    out.entity[row], out.model[row], out.time[row], out.start[row + 1] = entity, model, time, filled
    out.used[ROWS], out.used[CELLS] = row + 1, filled
    return READ
