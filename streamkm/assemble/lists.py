"""A list of records for each slot, all in one array, which kernels can lengthen."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Ints, grown
from streamkm.jit import lean_kernel
from streamkm.simd import prefetch

Records = NDArray[Any]
U = np.uint64  # an unsigned index needs no test for counting from the end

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
        rooms = np.minimum(
            self.spans["limit"] - self.spans["base"], 2 * (self.spans["stop"] - self.spans["start"])
        )
        items = np.empty(2 * (rooms.sum() + count), self.items.dtype)
        self.used[0] = _repack(self.items, self.spans, rooms, items)
        self.items = items

    def sizes(self, slots: Ints) -> Ints:
        return np.asarray(self.spans["stop"][slots] - self.spans["start"][slots])

    def read(self, slots: Ints) -> Records:
        """A copy of these lists, end to end."""
        sizes = self.sizes(slots)
        shifts = np.repeat(self.spans["start"][slots] - (sizes.cumsum() - sizes), sizes)
        return np.asarray(self.items.take(shifts + np.arange(len(shifts))))

    def write(self, slots: Ints, sizes: Ints, items: Records) -> None:
        self.spare(len(items))
        first, stops = self.used[0], self.used[0] + sizes.cumsum()
        self.spans["base"][slots] = self.spans["start"][slots] = stops - sizes
        self.spans["limit"][slots] = self.spans["stop"][slots] = stops
        self.items[first : first + len(items)] = items
        self.used[0] += len(items)

    def clear(self, slots: Ints) -> None:
        self.spans[slots] = 0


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
        items[U(span.base + item)] = items[U(span.start + item)]
    span.start, span.stop = span.base, span.base + size


@lean_kernel
def fetch_ahead(items: Records, span: Any) -> None:
    """Have the start of a list brought into the cache, where a large fleet's lists do not fit."""
    first = items.ctypes.data + span.start * items.itemsize
    for offset in range(0, min((span.stop - span.start) * items.itemsize, 2048), 64):
        prefetch(first + offset)


@lean_kernel
def _repack(old: Records, spans: Records, rooms: Ints, new: Records) -> int:
    used = 0
    for slot in range(len(spans)):
        span = spans[slot]
        size = span.stop - span.start
        for item in range(size):
            new[used + item] = old[span.start + item]
        span.base, span.start, span.stop, span.limit = used, used, used + size, used + rooms[slot]
        used += rooms[slot]
    return used
