"""Which name holds which slot."""

import heapq
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from streamkm.arrays import Arrays, Codes, Ints, from_json, to_json
from streamkm.rows import Labels


class Roster:
    """Gives each name, up to a limit, the lowest free slot.

    >>> Roster(limit=2).admit(Labels.of(["b", "a", "b", "c"])).tolist()
    [0, 1, 0, -1]
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.names: list[str] = []  # by slot; empty where the slot is free
        self.slots: dict[str, int] = {}
        self._free: list[int] = []
        self._values: Sequence[str] = ()  # of the latest labels
        self._known = np.empty(0, np.int32)  # their slots, or -1

    def __len__(self) -> int:
        return len(self.slots)

    def live(self) -> Ints:
        return np.delete(np.arange(len(self.names)), self._free)

    def admit(self, labels: Labels[str]) -> Codes:
        """Return each item's slot, or -1 where there is no room for it."""
        if labels.values is not self._values:
            self._values, self._known = labels.values, self._known[:0]
        if len(self._values) > len(self._known):
            found = map(self.slots.get, self._values[len(self._known) :], repeat(-1))
            self._known = np.concatenate([self._known, np.fromiter(found, np.int32)])
        slots = self._known[labels.codes]
        if slots.min(initial=0) >= 0:
            return slots
        for code in dict.fromkeys(labels.codes[slots < 0].tolist()):
            self._known[code] = self._enter(self._values[code])
        return self._known[labels.codes]

    def release(self, slots: Ints) -> None:
        for slot in slots.tolist():
            del self.slots[self.names[slot]]
            self.names[slot] = ""
            heapq.heappush(self._free, slot)
        self._known[np.isin(self._known, slots)] = -1

    def state(self) -> Arrays:
        return {"names": to_json(self.names)}

    def restore(self, arrays: Arrays) -> None:
        self.names[:] = from_json(arrays["names"])
        self.slots = {name: slot for slot, name in enumerate(self.names) if name}
        self._free = [slot for slot, name in enumerate(self.names) if not name]

    def _enter(self, name: str) -> int:
        if name in self.slots or len(self) >= self.limit:
            return self.slots.get(name, -1)
        slot = self.slots[name] = heapq.heappop(self._free) if self._free else len(self.names)
        self.names[slot : slot + 1] = [name]
        return slot
