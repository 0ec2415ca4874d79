"""Checks that the input really is keyed by entity, where the settings say so."""

import logging
import time
from collections.abc import Iterable, Mapping

from streamkm.kafka.batches import Batch
from streamkm.pipeline import Pipeline
from streamkm.records import Vitals

log = logging.getLogger(__name__)

_COMPARE_SECONDS = 5.0


class Keying:
    def __init__(self, vitals: Vitals) -> None:
        self._vitals = vitals
        self._due = 0.0

    def check(self, batches: Iterable[Batch], pipelines: Mapping[int, Pipeline]) -> None:
        for batch in batches:
            if len(unkeyed := batch.messages.position[~batch.messages.keyed]):
                self._vitals.faults["unkeyed_record"] += len(unkeyed)
                log.error(
                    "a record has no key, though input.keyed_by_entity is set: key the records, or unset it",
                    extra={"source": batch.source, "offset": int(unkeyed[0])},
                )
        if len(pipelines) > 1 and time.monotonic() >= self._due:
            self._due = time.monotonic() + _COMPARE_SECONDS
            self._compare(pipelines)

    def _compare(self, pipelines: Mapping[int, Pipeline]) -> None:
        seen: set[str] = set()
        for shard, pipeline in pipelines.items():
            if split := pipeline.entities.slots.keys() & seen:
                self._vitals.faults["split_entity"] += 1
                log.error(
                    "an entity is on two partitions, though input.keyed_by_entity is set, so each of two "
                    "models sees only part of it: key the records by entity, or unset it",
                    extra={"entity": min(split), "entities": len(split), "shard": shard},
                )
            seen.update(pipeline.entities.slots)
