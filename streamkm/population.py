"""The entities and models of one shard: who gets a slot, and when it is given up."""

from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse, islice

import numpy as np

from streamkm.arrays import Arrays, Codes, Floats, Ints, Table, from_json, grown, to_json
from streamkm.clock import Clock
from streamkm.detector.models import Models
from streamkm.roster import Roster
from streamkm.rows import Labels, Samples
from streamkm.snapshot import Archive, inside, nested


class Population:
    """Every change to a table's slots is announced here first, so that a checkpoint can copy them in time."""

    def __init__(
        self, limit: int, model_by: tuple[str, ...], clock: Clock, assembler: Table, models: Models
    ) -> None:
        self.entities = Roster(limit)
        self.groups = Roster(limit) if model_by else self.entities  # the names of the models
        self.model_of: Codes = np.empty(0, np.int32)
        self._model_by, self._clock = model_by, clock
        self._tables = {"assembler": assembler, "entities": models.by_entity, "models": models.by_model}
        self.archive = Archive(self._tables)
        self._leaving = False

    def admit(self, samples: Samples, needed: Callable[[int], bool]) -> Samples:
        """Return the samples that there is room for, with slots for codes. No `needed` slot gives way."""
        if self._leaving:
            self._release()
        slots = self.entities.admit(samples.entity)
        if slots.min(initial=0) < 0:
            self._make_room(samples, slots, needed)
            slots = self.entities.admit(samples.entity)
        entity = model = Labels(slots, self.entities.names)
        if self._model_by:
            model = Labels(self.groups.admit(samples.model), self.groups.names)
        samples = replace(samples, entity=entity, model=model)
        if (lowest := np.minimum(slots, model.codes)).min(initial=0) < 0:
            samples, self._leaving = samples.take(np.flatnonzero(lowest >= 0)), True
        self.model_of = grown(self.model_of, len(self.entities.names))
        self.model_of[samples.entity.codes] = samples.model.codes
        self._clock.greet(samples.entity.codes, samples.time, len(self.entities.names))
        self.archive.touch("assembler", samples.entity.codes)
        return samples

    def enrol(self, entities: Labels[str], times: Floats) -> None:
        """Give these entities slots, even past the limit, though no sample of theirs is at hand."""
        limit, self.entities.limit = self.entities.limit, len(self.entities) + len(times)
        slots, self.entities.limit = self.entities.admit(entities), limit
        self.model_of = grown(self.model_of, len(self.entities.names))
        if not self._model_by:
            self.model_of[slots] = slots
        self._clock.greet(slots, times, len(self.entities.names))

    def touch(self, entities: Codes, models: Codes) -> None:
        self.archive.touch("entities", entities)
        self.archive.touch("models", models)

    def reset(self, entities: Ints, models: Ints) -> None:
        self._clear("entities", entities)
        self._clear("models", models)

    def retire(self, slots: Ints) -> None:
        """Forget these entities, and the models that they leave unused.

        Their names stay until the next step, as this one's outcome may use them.
        """
        self._clock.clear(slots)
        models = self.model_of[slots]
        self.reset(slots, np.unique(models[~np.isin(models, self.model_of[self._clock.seen()])]).astype(int))
        self._leaving = True

    def state(self) -> Arrays:
        groups = self.groups.state() if self._model_by else {}
        rosters = nested({"entities": self.entities.state(), "groups": groups})
        return {**rosters, "model_of": self.model_of, "model_by": to_json(self._model_by)}

    def restore(self, arrays: Arrays) -> list[str]:
        """Call this once the tables are filled. Returns what had to be reset."""
        self.entities.restore(inside(arrays, "entities"))
        self.model_of, self._leaving = arrays["model_of"].copy(), True
        if from_json(arrays["model_by"]) != list(self._model_by):
            slots = np.arange(len(self.entities.names))
            self.reset(slots, np.arange(max(len(slots), self.model_of.max(initial=0) + 1)))
            self.model_of[: len(slots)] = 0 if self._model_by else slots
            return ["input.model_by has changed, so all models start anew"]
        if self._model_by:
            self.groups.restore(inside(arrays, "groups"))
        return []

    def _make_room(self, samples: Samples, slots: Codes, needed: Callable[[int], bool]) -> None:
        """Only names that look like one-offs give way, so a flood of them costs no model."""
        refused = np.flatnonzero(slots < 0)
        strangers = np.setdiff1d(self._clock.strangers(samples.time[refused[0]]), slots)
        wanted = len(np.unique(samples.entity.codes[refused]))
        if leaving := list(islice(filterfalse(needed, strangers.tolist()), wanted)):
            self.retire(np.array(leaving))
            self._release()

    def _release(self) -> None:
        live = self.entities.live()
        gone = np.isnan(self._clock.heard[live])
        self._clear("assembler", live[gone])
        self.entities.release(live[gone])
        if self._model_by:
            unused = np.setdiff1d(self.groups.live(), self.model_of[live[~gone]])
            self._clear("models", unused)
            self.groups.release(unused)
        self._leaving = False

    def _clear(self, table: str, slots: Ints) -> None:
        self.archive.touch(table, slots)
        self._tables[table].clear(slots)
