"""A list of records for each slot, all in one array, which kernels can lengthen."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Ints, grown
from streamkm.jit import lean_kernel

Records = NDArray[Any]

# A slot owns the items from `base` to `limit`, and its list is those from `start` to `stop`.
SPAN = np.dtype([("base", "i8"), ("start", "i8"), ("stop", "i8"), ("limit", "i8")])


class Lists:
    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.items: Records = np.empty(0, dtype)
        self.spans: Records = np.zeros(0, SPAN)
        self.used: Ints = np.zeros(1, np.int64)  # the items from here on belong to no slot

    def view(self) -> "Arena":
        return Arena(self.items, self.spans, self.used)

    def cover(self, slots: int) -> None:
        self.spans = grown(self.spans, slots)

    def spare(self, count: int) -> None:
        """See that `count` items are free, first by closing the holes that moved lists have left."""
        if self.used[0] + count <= len(self.items):
            return
        spans, slots = self.spans, np.arange(len(self.spans))
        sizes = self.sizes(slots)
        rooms = np.minimum(spans["limit"] - spans["base"], 2 * sizes)
        items, old = np.empty(2 * (rooms.sum() + count), self.items.dtype), self._cells(slots)
        self.used[0] = 0
        self._place(slots, sizes, rooms)
        items[self._cells(slots)] = self.items[old]
        self.items = items

    def sizes(self, slots: Ints) -> Ints:
        return np.asarray(self.spans["stop"][slots] - self.spans["start"][slots])

    def read(self, slots: Ints) -> Records:
        """A copy of these lists, end to end."""
        return self.items[self._cells(slots)]

    def write(self, slots: Ints, sizes: Ints, items: Records) -> None:
        self.spare(len(items))
        self._place(slots, sizes, sizes)
        self.items[self._cells(slots)] = items

    def clear(self, slots: Ints) -> None:
        self.spans[slots] = 0

    def _place(self, slots: Ints, sizes: Ints, rooms: Ints) -> None:
        base = self.used[0] + rooms.cumsum() - rooms
        for field, offset in zip(SPAN.names or (), (base, base, base + sizes, base + rooms), strict=True):
            self.spans[field][slots] = offset
        self.used[0] += rooms.sum()

    def _cells(self, slots: Ints) -> Ints:
        sizes = self.sizes(slots)
        shifts: Ints = np.repeat(self.spans["start"][slots] - (sizes.cumsum() - sizes), sizes)
        return shifts + np.arange(len(shifts))


class Arena(NamedTuple):
    """`Lists`, as kernels see them."""

    items: Records
    spans: Records
    used: Ints


@lean_kernel
def reserve(items: Records, span: Any, used: Ints, count: int) -> None:
    """Make room after a list for `count` more items. This takes at most 1.5 times the new length from the
    free items, which the caller has seen to."""
    size = span.stop - span.start
    if span.stop + count <= span.limit:
        return
    if 5 * (size + count) > 4 * (span.limit - span.base):
        span.base = used[0]
        span.limit = used[0] = used[0] + 3 * (size + count) // 2
    for item in range(size):
        items[span.base + item] = items[span.start + item]
    span.start, span.stop = span.base, span.base + size
