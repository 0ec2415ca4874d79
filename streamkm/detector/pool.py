"""Runs of records, of any length, by slot."""

from collections import defaultdict
from typing import Any

import numpy as np

from streamkm.arrays import Ints, grown
from streamkm.detector.layout import Records


class Pool:
    """Slot `i` owns `records[runs[i, 0]:runs[i, 1]]`. Keep no view of `records`: it moves as it grows."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self.records: Records = np.zeros(0, dtype)
        self.runs = np.zeros((0, 2), np.int64)
        self._used = 0
        self._spare: defaultdict[int, list[int]] = defaultdict(list)  # starts, by length

    def __getitem__(self, slot: int) -> Records:
        start, stop = self.runs[slot]
        return self.records[start:stop]

    def cover(self, slots: int) -> None:
        self.runs = grown(self.runs, slots)

    def lengths(self, slots: Ints) -> Ints:
        return np.diff(self.runs[slots]).ravel()

    def places(self, slots: Ints) -> Ints:
        """Where the records of these slots lie, in order."""
        lengths = self.lengths(slots)
        shifts: Ints = np.repeat(self.runs[slots, 1] - lengths.cumsum(), lengths)
        return shifts + np.arange(len(shifts))

    def resize(self, slot: int, length: int) -> None:
        """Keep what fits; new records are zero."""
        old, stop = self.runs[slot].tolist()
        if length == stop - old:
            return
        start, kept = self._take(length), min(length, stop - old)
        if kept:
            self.records[start : start + kept] = self.records[old : old + kept]
        if stop > old:
            self.records[old:stop].view(np.uint8)[:] = 0
            self._spare[stop - old].append(old)
        self.runs[slot] = start, start + length

    def replace(self, slots: Ints, lengths: Ints, records: Records) -> None:
        for slot, length in zip(slots.tolist(), lengths.tolist(), strict=True):
            self.resize(slot, length)
        self.records[self.places(slots)] = records

    def clear(self, slots: Ints) -> None:
        for slot in slots[self.lengths(slots) > 0].tolist():
            self.resize(slot, 0)

    def _take(self, length: int) -> int:
        if self._spare[length]:
            return self._spare[length].pop()
        self._used += length
        if self._used > len(self.records):
            # In place: the system remaps the pages, so that gigabytes are never held twice.
            self.records.resize(self._used + self._used // 16, refcheck=False)
        return self._used - length
