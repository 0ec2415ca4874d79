"""Stored state: named arrays in versioned, checksummed parts, written only where they changed."""

import io
import struct
from collections.abc import Iterable, Mapping
from itertools import count
from typing import NamedTuple

import numpy as np
import zstandard

from streamkm.arrays import Arrays, Codes, Ints, Table, from_json, grown, to_json
from streamkm.errors import UserError

VERSION = 1
_HEADER = struct.Struct(">8sI")
_MAGIC = b"streamkm"
_PART_BYTES = 800_000


class StateError(UserError):
    """Stored state cannot be read, and must be left as it is."""


class Part(NamedTuple):
    name: str
    data: bytes


def pack(arrays: Arrays) -> bytes:
    """A magic word, the version, then an .npz file in one Zstandard frame with a checksum.

    >>> unpack(pack({"a": np.arange(3)}))
    {'a': array([0, 1, 2])}
    """
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    frame = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(file.getbuffer())
    return _HEADER.pack(_MAGIC, VERSION) + frame


def unpack(data: bytes) -> Arrays:
    magic, version = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\0"))
    if magic != _MAGIC or not version:
        raise StateError("the stored state is damaged, or is not streamkm's: its header is wrong")
    if version > VERSION:
        raise StateError(
            f"the stored state has format version {version}, and this streamkm reads up to {VERSION}: "
            "run the newer streamkm that wrote it"
        )
    reader = zstandard.ZstdDecompressor().decompressobj()
    try:
        file = reader.decompress(data[_HEADER.size :])
    except zstandard.ZstdError as error:
        raise StateError(f"the stored state is damaged: {error}") from error
    if not reader.eof:
        raise StateError("the stored state is damaged: a part of it is cut short")
    return dict(np.load(io.BytesIO(file), allow_pickle=False))


def nested(groups: Mapping[str, Arrays]) -> Arrays:
    return {f"{group}/{name}": array for group, arrays in groups.items() for name, array in arrays.items()}


def inside(arrays: Arrays, group: str) -> Arrays:
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.startswith(f"{group}/")}


class _Shelf:
    """Which part holds each slot of one table."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.home = np.empty(0, np.int64)  # the number of the latest part that holds the slot, or -1
        self.changed = np.empty(0, bool)  # since the latest checkpoint began
        self.owed = np.empty(0, bool)  # to the checkpoint under way
        self.fit = 8  # slots to a part, going by the last one
        self.parts: dict[int, tuple[str, int]] = {}  # by number: its name, and how many slots it was given

    def reach(self, slots: Ints | Codes) -> None:
        if (length := int(slots.max(initial=-1)) + 1) > len(self.home):
            self.home = grown(self.home, length, -1)
            self.changed, self.owed = grown(self.changed, length), grown(self.owed, length)

    def file(self, slots: Ints, number: int, name: str) -> None:
        self.reach(slots)
        self.home[slots], self.owed[slots] = number, False
        self.parts[number] = name, len(slots)

    def begin(self) -> None:
        """Owe what has changed, and the rest of any part that would be more than half out of date."""
        kept = dict(zip(*np.unique(self.home[~self.changed], return_counts=True), strict=True))
        self.parts = {n: part for n, part in self.parts.items() if 2 * kept.get(n, 0) >= part[1]}
        self.owed = self.changed | ((self.home >= 0) & ~np.isin(self.home, list(self.parts)))
        self.changed = np.zeros_like(self.changed)


class Archive:
    """Writes tables out a few slots at a time, as they stood at one moment, while they go on changing.

    Whoever is about to change slots calls `touch` first, so that those still owed are copied in time.
    A later part overrides the slots of an earlier one, so unchanged slots are not written again.
    """

    def __init__(self, tables: Mapping[str, Table]) -> None:
        self._shelves = {name: _Shelf(table) for name, table in tables.items()}
        self._numbers = count()
        self._prefix = ""
        self._ready: list[Part] = []
        self._head = 0, ""

    def touch(self, table: str, slots: Ints | Codes) -> None:
        shelf = self._shelves[table]
        shelf.reach(slots)
        if self._prefix:
            owed = np.unique(slots[shelf.owed[slots]]).astype(np.int64)
            while len(owed):
                owed = self._write(table, owed)
        shelf.changed[slots] = True

    def begin(self, prefix: str, head: Arrays) -> None:
        """Start a checkpoint. `head` is all state that is not in the tables."""
        self._prefix, number = prefix, next(self._numbers)
        self._head = number, f"{prefix}{number}"
        self._ready = [Part(self._head[1], pack(head))]
        for shelf in self._shelves.values():
            shelf.begin()

    def take(self, size: int) -> list[Part]:
        """Hand over the parts that had to be copied so far, and about `size` bytes more."""
        for table, shelf in self._shelves.items():
            owed = np.flatnonzero(shelf.owed)
            while len(owed) and size > 0:
                owed = self._write(table, owed)
                size -= len(self._ready[-1].data)
        if not any(shelf.owed.any() for shelf in self._shelves.values()):
            self._prefix = ""
        parts, self._ready = self._ready, []
        return parts

    @property
    def done(self) -> bool:
        return not self._prefix

    @property
    def names(self) -> list[str]:
        """The parts of the whole state, in the order in which they were written."""
        parts = [(n, name) for shelf in self._shelves.values() for n, (name, _) in shelf.parts.items()]
        return [name for _, name in sorted([self._head, *parts])]

    def restore(self, parts: Iterable[Part]) -> tuple[Arrays, list[str]]:
        """Fill the tables. Return the head, and what the tables had to reset."""
        head: Arrays = {}
        notices: dict[str, None] = {}
        for part in parts:
            arrays = unpack(part.data)
            if "table" not in arrays:
                head = arrays
                continue
            shelf, slots = self._shelves[from_json(arrays["table"])], arrays["slots"]
            shelf.file(slots, next(self._numbers), part.name)
            if notice := shelf.table.load(slots, inside(arrays, "state")):
                notices[notice] = None
                shelf.changed[slots] = True
        if not head:
            raise StateError("the stored state is damaged: the part that names its entities is missing")
        return head, list(notices)

    def _write(self, table: str, owed: Ints) -> Ints:
        """Make one part from the first of these slots, and return the others."""
        shelf, number = self._shelves[table], next(self._numbers)
        slots, name = owed[: shelf.fit], f"{self._prefix}{number}"
        data = pack({"table": to_json(table), "slots": slots, **nested({"state": shelf.table.save(slots)})})
        self._ready.append(Part(name, data))
        shelf.file(slots, number, name)
        shelf.fit = max(1, min(2 * shelf.fit, 1024, _PART_BYTES * len(slots) // len(data)))
        return owed[len(slots) :]
