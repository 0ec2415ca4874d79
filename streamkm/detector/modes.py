"""One model as a person reads and teaches it."""

from typing import Literal, NamedTuple

import numpy as np

from streamkm.alerts import Mode, unnamed
from streamkm.arrays import Codes, Floats
from streamkm.detector.clusters import nearest
from streamkm.detector.layout import (
    ABSORBED,
    ACCEPTED,
    ALL_HOURS,
    DAY_HOURS,
    FREE,
    MODE,
    OPENING,
    RECURRING,
    REJECTED,
    ROW,
    SHAPED,
    TRAIL,
    Records,
)
from streamkm.detector.patterns import add, holds, identify
from streamkm.detector.refit import refit, standardised
from streamkm.detector.shelves import Label, ModelShelf
from streamkm.detector.tuning import FARTHEST, HOUR, KNEE

_STANDINGS: dict[int, Literal["learned", "accepted", "rejected"]] = {
    RECURRING: "learned",
    ACCEPTED: "accepted",
    REJECTED: "rejected",
}


class View(NamedTuple):
    """In the units of the clustering, a column for each metric."""

    points: Floats  # the refit sample, oldest first
    centroids: Floats
    ids: Codes


class Modes:
    """A model's clusters, and the patterns that it has learned or been taught. Keep none: blocks move."""

    def __init__(self, shelf: ModelShelf, slot: int) -> None:
        shelf.cover(slot + 1)
        self._shelf, self._slot = shelf, slot
        self._model, self._blocks = shelf.heads[slot], shelf.pool[slot]
        self._lanes = self._blocks["seen"] >= OPENING
        self._names = [shelf.vocabulary.names[code] for code in self._blocks["metric"][self._lanes].tolist()]
        self._labels = shelf.labels.get(slot, {})

    def ids(self) -> list[int]:
        model = self._model
        ids = [*model["ids"][model["ids"] > 0], *model["pattern_ids"][model["standing"] >= RECURRING]]
        return [int(mode) for mode in ids] if model["warm"] >= 1 else []

    def describe(self, mode: int) -> Mode:
        centre, share, standing = self._find(mode)
        gain = self._blocks["gain"][self._lanes]
        values = self._blocks["origin"][self._lanes] + centre / np.where(gain, gain, 1)
        label = self._labels.get(mode, Label())
        return Mode(
            id=mode,
            name=label.name or unnamed(mode),
            share=share / max(self._model["recent"].sum() + self._model["shares"].sum(), 1e-9),
            standing=_STANDINGS[standing],
            centre=dict(sorted(zip(self._names, values.tolist(), strict=True))),
            incident=label.incident,
        )

    def view(self) -> View:
        ids, lanes = self.ids(), self._lanes
        if not ids:
            return View(np.empty((0, 0)), np.empty((0, 0)), np.empty(0, np.int32))
        order = np.argsort(self._blocks["sampled_at"][0, : self._model["sampled"]], kind="stable")
        points = standardised(self._model, self._blocks)[order][:, lanes.ravel()]
        centres = np.array([self._find(mode)[0] for mode in ids], float)
        centroids = (centres - self._blocks["centre"][lanes]) * self._blocks["weight"][:, SHAPED][lanes]
        return View(points.astype(float), centroids, np.array(ids, np.int32))

    def name(self, mode: int, name: str) -> bool:
        if mode not in self.ids():
            return False
        self._model["named"][self._model["ids"] == mode] = True
        taught = (self._model["pattern_ids"] == mode) & (self._model["standing"] == RECURRING)
        self._model["standing"][taught] = ACCEPTED  # so that it never gives way
        self._label(mode, self._labels.get(mode, Label())._replace(name=name))
        return True

    def teach(self, standing: int, time: float, values: dict[str, float], label: Label) -> int | None:
        """Give a standing to the pattern that holds these values, or else to a new one around them."""
        model, blocks = self._model, self._blocks
        if not self.ids() or not (rows := self._rows(values))["counted"].any():
            return None
        trails = self._excursion(rows, time)
        size = np.nan_to_num(abs(trails["gap"]) / blocks["spread"][:, MODE])
        far = size > max(2 * KNEE, size.max() / 4)
        known = np.flatnonzero(model["standing"] != FREE).tolist()
        holding = [
            p for p in known if holds(blocks, rows, p) and not np.isnan(blocks["low"][:, p][far]).any()
        ]
        if holding:
            pattern = max(holding, key=lambda p: model["standing"][p])
        elif (pattern := add(model, blocks, trails, standing, time)) < 0:
            return None
        if standing == REJECTED and model["standing"][pattern] == ABSORBED:
            self._unlearn(pattern)
        model["standing"][pattern], model["hours"][pattern] = standing, ALL_HOURS
        identify(model, pattern)
        mode = int(model["pattern_ids"][pattern])
        self._label(mode, label._replace(name=label.name or self._labels.get(mode, Label()).name))
        return mode

    def _find(self, mode: int) -> tuple[Floats, float, int]:
        model, blocks = self._model, self._blocks
        for cluster in np.flatnonzero(model["ids"] == mode):
            return blocks["centroids"][:, cluster][self._lanes], model["recent"][cluster], RECURRING
        pattern = (model["pattern_ids"] == mode).argmax()
        peak = blocks["peak"][:, pattern]
        centre = np.where(np.isnan(peak), blocks["mean"], peak)
        return centre[self._lanes], model["shares"][pattern], model["standing"][pattern]

    def _label(self, mode: int, label: Label) -> None:
        live = self.ids()
        self._shelf.labels[self._slot] = {m: said for m, said in self._labels.items() if m in live} | {
            mode: label
        }

    def _rows(self, values: dict[str, float]) -> Records:
        blocks, rows = self._blocks, np.zeros(len(self._blocks), ROW)
        raw = np.full(self._lanes.shape, np.nan)
        raw[self._lanes] = [values.get(name, np.nan) for name in self._names]
        with np.errstate(over="ignore"):
            held = (raw - blocks["origin"]) * blocks["gain"]
        rows["value"] = rows["probe"] = held.clip(-FARTHEST, FARTHEST)
        rows["counted"] = ~np.isnan(raw)
        return rows

    def _excursion(self, rows: Records, time: float) -> Records:
        """An excursion of this one row."""
        blocks, trails = self._blocks, np.zeros(len(rows), TRAIL)
        value = trails["peak"] = trails["low"] = trails["high"] = rows["value"]
        gap = value - blocks["centroids"][:, nearest(self._model, blocks, rows, SHAPED)[0]]
        untimely = np.where(blocks["seasonal"], value - blocks["day"][:, round(time / HOUR) % DAY_HOURS], 0)
        trails["gap"] = np.where(abs(untimely) > abs(gap), untimely, gap)
        return trails

    def _unlearn(self, pattern: int) -> None:
        """Take a level that had become normal out of the sample, and refit."""
        model, sample = self._model, self._blocks["sample"][:, : self._model["sampled"]]
        low, high = (self._blocks[bound][:, pattern, None] for bound in ("low", "high"))
        inside = ~((sample < low) | (sample > high)).any(axis=(0, 2))
        if not inside.all():
            sample[:, inside] = sample[:, np.resize(np.flatnonzero(~inside), inside.sum())]
            model["visits"] = 0
            refit(model, self._blocks)
