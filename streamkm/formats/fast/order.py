"""Kernels that put a message's keys in one fixed order, so that one template serves every order.

They work in place, and only swap whole members of one object or line, keeping the order of equal keys.
So the message means what it meant, and is valid only if it was. Where that is unsure they stop.
"""

from streamkm.arrays import Bools, Bytes, Ints
from streamkm.formats.fast.scan import ENDS_QUOTED, U, ends, signed
from streamkm.jit import lean_kernel

MOST_MEMBERS = 2048
START, END, KEY, ORDER, OUTER = range(5)
"""The rows of the working array `members`, which is (5, MOST_MEMBERS)."""

_QUOTE, _ESCAPE, _COMMA, _EQUALS, _SPACE, _NEWLINE, _HASH = b'"\\,= \n#'
_BRACE, _UNBRACE, _UNBRACKET = b"{}]"  # a bracket is a brace less 32
_ENDS_KEY = ends(b"=, ")
_ARRAY = -1
_DEEPEST = 128


@lean_kernel
def sort_json(text: Bytes, size: int, spare: Bytes, members: Ints) -> None:
    at = count = depth = value_end = 0
    first = _ARRAY  # the first member of the open object
    wants_key = False
    while at < size:
        byte = text[U(at)]
        at += 1
        if byte == _QUOTE and wants_key:
            if count == MOST_MEMBERS:
                return
            members[START, U(count)] = at - 1
            at, members[KEY, U(count)] = _key(text, at, ENDS_QUOTED)
            if text[U(at)] != _QUOTE:
                return
            at, count, wants_key = at + 1, count + 1, False
        elif byte == _QUOTE:
            at = _string_end(text, at, size)
        elif byte | 32 == _BRACE:
            if wants_key or depth == _DEEPEST:
                return
            members[OUTER, depth] = first
            depth, wants_key = depth + 1, byte == _BRACE
            first = count if wants_key else _ARRAY
        elif byte == _COMMA and first != _ARRAY:
            if wants_key:
                return
            members[END, U(count - 1)] = value_end
            wants_key = True
        elif byte | 32 == _UNBRACE:
            if not depth or (first == _ARRAY) != (byte == _UNBRACKET) or (wants_key and count > first):
                return
            if first != _ARRAY and count > first:
                members[END, count - 1] = value_end
                _sort(text, spare, members, first, count)
                count = first
            depth, wants_key = depth - 1, False
            first = members[OUTER, depth]
        if byte > _SPACE:
            value_end = at


@lean_kernel
def sort_fields(text: Bytes, size: int, spare: Bytes, members: Ints) -> None:
    """Sort the fields of each line of line protocol."""
    at = 0
    while at < size and _HASH < text[at] < 128:
        while at < size and text[U(at)] > _SPACE:
            at += 2 if text[U(at)] == _ESCAPE else 1
        count = 0
        while text[U(at)] == (_COMMA if count else _SPACE):
            if count == MOST_MEMBERS:
                return
            members[START, count] = at + 1
            at, members[KEY, count] = _key(text, at + 1, _ENDS_KEY)
            if text[U(at)] != _EQUALS:
                return
            if text[U(at + 1)] == _QUOTE:
                at = _string_end(text, at + 2, size)
            while text[U(at)] > _SPACE and text[U(at)] != _COMMA:
                at += 1
            members[END, count] = at
            count += 1
        if not count or at > size:
            return
        _sort(text, spare, members, 0, count)
        while at < size and text[U(at)] != _NEWLINE:
            at += 1
        at += 1


@lean_kernel
def _key(text: Bytes, at: int, stops: Bools) -> tuple[int, int]:
    """Where a key ends, and its hash."""
    hashed = U(0)
    while not stops[text[U(at)]]:
        hashed = hashed * U(257) + U(text[U(at)])
        at += 1
    return at, signed(hashed * U(0x9E3779B97F4A7C15) >> U(16))


@lean_kernel
def _string_end(text: Bytes, at: int, size: int) -> int:
    """Past the closing quote; past `size` if there is none."""
    while at < size and text[U(at)] != _QUOTE:
        at += 2 if text[U(at)] == _ESCAPE else 1
    return at + 1


@lean_kernel
def _sort(text: Bytes, spare: Bytes, members: Ints, first: int, last: int) -> None:
    """Reorder these members by key. What stands between them stays in its turn."""
    if last - first < 2:
        return
    for member in range(first, last):
        members[KEY, U(member)] = members[KEY, U(member)] * MOST_MEMBERS + member
    for member in range(first, last):
        key, rank = members[KEY, U(member)], first
        for other in range(first, last):  # counting has no branch to mispredict
            rank += int(members[KEY, U(other)] < key)
        members[ORDER, U(rank)] = member
    size = 0
    for turn in range(first, last):
        member = members[ORDER, U(turn)]
        size = copy(text, members[START, U(member)], members[END, U(member)], spare, size)
        if turn + 1 < last:
            size = copy(text, members[END, U(turn)], members[START, U(turn + 1)], spare, size)
    copy(spare, 0, size, text, members[START, first])


@lean_kernel
def copy(source: Bytes, start: int, end: int, target: Bytes, at: int) -> int:
    """Copy bytes, and return where they end in the target."""
    for offset in range(end - start):
        target[U(at + offset)] = source[U(start + offset)]
    return at + end - start
