"""Array types, and the few things that every stage does with its state."""

import json
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]

Arrays = dict[str, NDArray[Any]]
"""Stored state: named arrays of plain or structured numeric types, never of objects."""

S = TypeVar("S", bound=np.generic)


class Stateful(Protocol):
    """State that a stage keeps as a whole."""

    def state(self) -> Arrays: ...

    def restore(self, arrays: Arrays) -> None: ...


class Table(Protocol):
    """State that a stage keeps by slot. A slot that was never used counts as cleared."""

    def save(self, slots: Ints) -> Arrays:
        """Copy these slots out, with all that `load` needs, metric names included."""

    def load(self, slots: Ints, arrays: Arrays) -> str | None:
        """Overwrite these slots with what `save` gave. If today's settings void some of it, say what."""

    def clear(self, slots: Ints) -> None:
        """Forget these slots, which other names may then take."""


def grown(array: NDArray[S], length: int, fill: object = 0) -> NDArray[S]:
    """Return `array` with room for at least `length` items; new ones hold `fill`."""
    if length <= len(array):
        return array
    larger = np.full((max(length, 2 * len(array)), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


def to_json(value: object) -> Bytes:
    """Hold names and other small values in stored state."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_json(array: Bytes) -> Any:
    return json.loads(array.tobytes())
