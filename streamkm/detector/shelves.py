"""The state of all models and of all entities, by slot, and how it is saved."""

from typing import NamedTuple

import numpy as np

from streamkm.arrays import Arrays, Ints, from_json, grown, to_json
from streamkm.detector.layout import BLOCK, MODEL, Records
from streamkm.detector.membership import vacate
from streamkm.detector.pool import Pool
from streamkm.detector.vocabulary import Vocabulary


class Label(NamedTuple):
    """What an operator has said of a mode."""

    name: str | None = None
    incident: str | None = None


class Shelf:
    """One head record for each slot, and a run of records for its metrics."""

    def __init__(self, vocabulary: Vocabulary, head: np.dtype[np.void], body: np.dtype[np.void]) -> None:
        self.vocabulary = vocabulary
        self.heads: Records = np.zeros(0, head)
        self.pool = Pool(body)

    def cover(self, slots: int) -> None:
        if slots > len(self.heads):
            self.heads = grown(self.heads, slots)
            self.pool.cover(slots)

    def save(self, slots: Ints) -> Arrays:
        self.cover(slots.max(initial=-1) + 1)
        bodies = self.pool.records.take(self.pool.places(slots))
        codes, places = np.unique(np.append(0, bodies["metric"]), return_inverse=True)
        bodies["metric"] = places[1:].reshape(bodies["metric"].shape)
        names = to_json([self.vocabulary.names[code] for code in codes[1:]])
        heads = self.heads.take(slots)
        return {"heads": heads, "lengths": self.pool.lengths(slots), "bodies": bodies, "metrics": names}

    def load(self, slots: Ints, arrays: Arrays) -> str | None:
        self.cover(slots.max(initial=-1) + 1)
        self.heads[slots] = arrays["heads"]
        self.pool.replace(slots, arrays["lengths"], arrays["bodies"])
        codes = np.append(0, self.vocabulary.codes(from_json(arrays["metrics"])))
        self.pool.records["metric"][self.pool.places(slots)] = codes[arrays["bodies"]["metric"]]
        return None

    def clear(self, slots: Ints) -> None:
        slots = slots[slots < len(self.heads)]
        self.heads[slots] = np.zeros(1, self.heads.dtype)
        self.pool.clear(slots)


class ModelShelf(Shelf):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary, MODEL, BLOCK)
        self.labels: dict[int, dict[int, Label]] = {}  # by slot, then by mode id

    def save(self, slots: Ints) -> Arrays:
        said = [
            [place, [*self.labels[slot].items()]]
            for place, slot in enumerate(slots.tolist())
            if slot in self.labels
        ]
        return super().save(slots) | {"labels": to_json(said)}

    def load(self, slots: Ints, arrays: Arrays) -> str | None:
        self._unlabel(slots)
        super().load(slots, arrays)
        for place, labels in from_json(arrays["labels"]):
            self.labels[int(slots[place])] = {mode: Label(*label) for mode, label in labels}
        places, owners = self.pool.places(slots), np.repeat(slots, arrays["lengths"])
        ignored = np.argwhere((arrays["bodies"]["metric"] > 0) & (self.pool.records["metric"][places] == 0))
        for block, lane in ignored:
            vacate(self.heads[owners[block]], self.pool.records[places[block]], lane)
        return "metrics that detector.rules now ignores have left their models" if len(ignored) else None

    def clear(self, slots: Ints) -> None:
        self._unlabel(slots)
        super().clear(slots)

    def _unlabel(self, slots: Ints) -> None:
        for slot in self.labels.keys() & slots.tolist():
            del self.labels[slot]
