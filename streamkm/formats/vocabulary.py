"""Codes for names and series."""

import secrets

import numpy as np

from streamkm.arrays import Bytes, Codes, Ints, grown
from streamkm.formats.fast.scan import PADDING, U, equal, head, signed
from streamkm.jit import lean_kernel
from streamkm.rows import Series

_OVERHEAD = 150  # bytes that Python spends on a name, a series or a tag besides its text


class Vocabulary:
    """Lists that only grow. Kernels look names up by their bytes, in an open-addressing table."""

    def __init__(self) -> None:
        self.names: list[str] = []  # of entities and models
        self.series: list[Series] = []
        self.bytes = 0  # roughly
        self._series_codes: dict[Series, int] = {}
        self._codes: dict[str, int] = {}
        self._seed = secrets.randbits(62)  # so that no producer can choose names that collide
        self._slots = np.full(64, -1, np.int32)
        self._edges = np.zeros(1, np.int64)
        self._pool = np.zeros(PADDING, np.uint8)

    @property
    def table(self) -> tuple[Codes, Ints, Bytes, int]:
        return self._slots, self._edges, self._pool, self._seed

    def of_series(self, series: Series) -> int:
        code = self._series_codes.setdefault(series, len(self.series))
        if code == len(self.series):
            self.series.append(series)
            self.bytes += sum(len("".join(words)) + _OVERHEAD for words in (series.name, *series.tags))
        return code

    def of_name(self, name: str) -> int:
        code = self._codes.setdefault(name, len(self.names))
        if code == len(self.names):
            self.names.append(name)
            self.bytes += 2 * len(name) + _OVERHEAD
            start, text = int(self._edges[code]), name.encode()
            self._edges, self._pool = (
                grown(self._edges, code + 2),
                grown(self._pool, start + len(text) + PADDING),
            )
            self._edges[code + 1] = start + len(text)
            self._pool[start : start + len(text)] = np.frombuffer(text, np.uint8)
            crowded = 4 * code > len(self._slots)
            if crowded:
                self._slots = np.full(2 * len(self._slots), -1, np.int32)
            _enter(*self.table, 0 if crowded else code, code + 1)
        return code


@lean_kernel
def slot_of(slots: Codes, edges: Ints, pool: Bytes, seed: int, text: Bytes, start: int, end: int) -> int:
    """The slot that holds this name's code, or else the free one where it belongs."""
    hashed = U(seed)
    for at in range(start, end, 8):
        hashed = (hashed ^ head(text, at, min(end - at, 8))) * U(0x9E3779B97F4A7C15)
        hashed ^= hashed >> U(32)
    slot = signed(hashed * U(0x9E3779B97F4A7C15) >> U(32))
    while True:
        slot = (slot + 1) & (len(slots) - 1)
        code = slots[U(slot)]
        if code < 0:
            return slot
        first, last = edges[U(code)], edges[U(code + 1)]
        if last - first == end - start and equal(text, start, pool, first, last - first):
            return slot


@lean_kernel
def _enter(slots: Codes, edges: Ints, pool: Bytes, seed: int, first: int, last: int) -> None:
    for code in range(first, last):
        slots[slot_of(slots, edges, pool, seed, pool, edges[code], edges[code + 1])] = code
