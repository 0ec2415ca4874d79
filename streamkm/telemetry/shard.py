"""What a scrape reads from one shard."""

import time
from typing import NamedTuple

import numpy as np

from streamkm.alerts import Alert
from streamkm.arrays import Bools, Floats, Ints, grown
from streamkm.detector.models import Health
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome


class Reading(NamedTuple):
    """A copy of a shard's state. The arrays have an item for each slot in `live`."""

    names: list[str]
    slots: dict[str, int]
    live: Ints
    score: Floats
    threshold: Floats
    silent: Bools
    model: Ints  # an index into `health`
    health: Health
    incidents: list[Alert]
    cap_ratio: float

    def row(self, entity: str) -> int:
        return int(np.searchsorted(self.live, self.slots[entity]))


class Shard:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._score = np.empty(0)  # the latest, by slot
        self._threshold = np.empty(0)
        self._refits = pipeline.models.refits, pipeline.models.refit_seconds
        self._reading = self._copy(pipeline)

    def record(self, outcome: Outcome) -> tuple[int, float]:
        """Keep each entity's latest verdict, and return how many refits the step ran, and for how long."""
        slots, size = outcome.vectors.entity.codes.astype(np.intp), len(self._pipeline.entities.names)
        self._score, self._threshold = grown(self._score, size, np.nan), grown(self._threshold, size, np.nan)
        self._score[slots], self._threshold[slots] = outcome.scores.score, outcome.scores.threshold
        (refits, seconds), models = self._refits, self._pipeline.models
        self._refits = models.refits, models.refit_seconds
        return models.refits - refits, models.refit_seconds - seconds

    def read(self, deadline: float) -> Reading:
        """Read the shard; if a long step holds it past the deadline, give the previous reading."""
        if self._pipeline.lock.acquire(timeout=max(deadline - time.monotonic(), 0)):
            try:
                self._reading = self._copy(self._pipeline)
            finally:
                self._pipeline.lock.release()
        return self._reading

    def _copy(self, pipeline: Pipeline) -> Reading:
        entities, live = pipeline.entities, pipeline.entities.live()
        models, model = np.unique(pipeline.model_of[live].astype(np.int64), return_inverse=True)
        health = pipeline.models.health(models)
        # A slot may still hold the verdict on the entity that had it before.
        warming = np.where(health.warm[model] < 1, np.nan, 0)
        return Reading(
            entities.names.copy(),
            entities.slots.copy(),
            live,
            grown(self._score, len(entities.names), np.nan)[live] + warming,
            grown(self._threshold, len(entities.names), np.nan)[live] + warming,
            pipeline.incidents.silent[live],
            model,
            health,
            pipeline.open_alerts(),
            len(entities) / entities.limit,
        )
