"""The shapes learned so far, as a radix tree that a kernel can walk."""

from collections.abc import Sequence
from enum import IntEnum
from itertools import takewhile
from operator import eq
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Bytes, grown
from streamkm.formats.fast.scan import PADDING
from streamkm.formats.holes import Place, Token

NONE = -1
SAME = -2
LOOSE = len(Place)
"""Added to a place, the root of the templates with optional members, which are tried last."""


class Reading(IntEnum):
    """What is made of a hole."""

    NOTHING = 0
    NAME = 1
    NUMBER = 2
    STAMP = 3


class Blank(NamedTuple):
    """A hole, and the literal bytes before it."""

    literal: bytes
    token: Token
    reading: Reading
    size: int  # of tokens that have a fixed one
    null: int = NONE  # as in `Hole`


class Cell(NamedTuple):
    series: int
    hole: int  # or NONE, and then the value is `constant`
    constant: float


class Plan(NamedTuple):
    """How to make one row from a template's holes."""

    prefix: bytes  # the entity's name is this, and then the text of
    name: int  # this hole, unless NONE; SAME for the previous row's entity
    model: int  # a code, or NONE for the entity's own
    time: int  # a hole, or NONE for the record's time
    cells: Sequence[Cell]


class Template(NamedTuple):
    blanks: Sequence[Blank]
    ending: bytes
    plans: Sequence[Plan]


def _record(names: str) -> np.dtype[Any]:
    return np.dtype([(name, np.float64 if name == "constant" else np.int32) for name in names.split()])


# A node is literal bytes, then perhaps a hole. A template's last node has the token END: its `child` is the
# place that the message goes on from, and its plans are `size` from `first`.
_NODE = _record("start length token reading size null first child sibling")
_PLAN = _record("start length name model time first last")
_CELL = _record("series hole constant")


class _Table:
    def __init__(self, dtype: np.dtype[Any], spare: int = 0) -> None:
        self.items = np.zeros(spare, dtype)
        self.count = 0
        self._spare = spare

    def add(self, items: Sequence[object] | Bytes) -> int:
        """Append, and return where the first went."""
        first, self.count = self.count, self.count + len(items)
        self.items = grown(self.items, self.count + self._spare)
        self.items[first : self.count] = items
        return first


class Templates:
    def __init__(self) -> None:
        self._nodes, self._plans, self._cells = _Table(_NODE), _Table(_PLAN), _Table(_CELL)
        self._literals = _Table(np.dtype(np.uint8), PADDING)
        self.bytes = 0
        self._nodes.add([(0, 0, Token.NOTHING, 0, 0, NONE, 0, NONE, NONE)] * 2 * LOOSE)  # the roots

    @property
    def tables(self) -> tuple[NDArray[Any], ...]:
        return self._nodes.items, self._literals.items, self._plans.items, self._cells.items

    def add(self, template: Template, root: int, after: Place) -> None:
        node = root
        for blank in template.blanks:
            node = self._branch(node, blank)
        node = self._branch(node, Blank(template.ending, Token.END, Reading.NOTHING, 0), after)
        end = self._nodes.items[node]
        if end["child"] == NONE:
            end["child"], end["first"], end["size"] = after, self._plans.count, len(template.plans)
            for plan in template.plans:
                first = self._cells.add(list(map(tuple, plan.cells)))
                entity = self._store(plan.prefix), len(plan.prefix), plan.name
                self._plans.add([(*entity, plan.model, plan.time, first, self._cells.count)])
        self.bytes = sum(table.nbytes for table in self.tables)

    def _branch(self, parent: int, blank: Blank, after: int = NONE) -> int:
        """Find or make the node below `parent` that reads this blank."""
        literal, hole = blank.literal, blank[1:]
        node = int(self._nodes.items[parent]["child"])
        while node != NONE:
            start, length, token, reading, size, null, _, child, sibling = self._nodes.items[node].item()
            known = self._literals.items[start : start + length].tobytes()
            same_hole = child == after if token == Token.END else (token, reading, size, null) == hole
            if known == literal and same_hole:
                return node
            shared = sum(takewhile(bool, map(eq, known, literal)))
            if shared and Token.OPTIONAL not in (token, blank.token):
                if shared < length or token != Token.NOTHING:
                    self._split(node, shared)
                parent, literal = node, literal[shared:]
                sibling = int(self._nodes.items[node]["child"])
            node = sibling
        sibling = self._nodes.items[parent]["child"]
        node = self._nodes.add([(self._store(literal), len(literal), *hole, 0, NONE, sibling)])
        self._nodes.items[parent]["child"] = node
        return node

    def _split(self, node: int, kept: int) -> None:
        """Leave a node its first bytes, and move the rest to a child."""
        start, length, *rest, sibling = self._nodes.items[node].item()
        child = self._nodes.add([(start + kept, length - kept, *rest, NONE)])
        self._nodes.items[node] = (start, kept, Token.NOTHING, 0, 0, NONE, 0, child, sibling)

    def _store(self, literal: bytes) -> int:
        return self._literals.add(np.frombuffer(literal, np.uint8))
