"""Checks that the input really is keyed by entity, where the settings say so."""

import logging
import time
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import Future

import numpy as np

from streamkm.formats.decoder import Decoder
from streamkm.kafka import clients, history
from streamkm.kafka.background import background
from streamkm.kafka.batches import Batch
from streamkm.kafka.layout import Layout
from streamkm.pipeline import Pipeline
from streamkm.records import Vitals

log = logging.getLogger(__name__)

_COMPARE_SECONDS = 5.0
_SAMPLE_SECONDS = 60.0
_SAMPLE_MESSAGES = 1000


class Keying:
    """Compares this replica's entities across its shards, and with the newest messages of other replicas'."""

    def __init__(self, layout: Layout, decoder: Decoder, vitals: Vitals) -> None:
        self._layout, self._decoder, self._vitals = layout, decoder, vitals
        self._compare_time = self._sample_time = 0.0
        self._sample: Future[dict[int, set[str]]] | None = None

    def check(self, batches: Iterable[Batch], pipelines: Mapping[int, Pipeline]) -> None:
        for batch in batches:
            if len(unkeyed := batch.messages.position[~batch.messages.keyed]):
                self._vitals.faults["unkeyed_record"] += len(unkeyed)
                log.error(
                    "a record has no key, though input.keyed_by_entity is set: key the records, or unset it",
                    extra={"source": batch.source, "offset": int(unkeyed[0])},
                )
        if (now := time.monotonic()) < self._compare_time:
            return
        self._compare_time = now + _COMPARE_SECONDS
        sampled: dict[int, Collection[str]] = {}
        if self._sample and self._sample.done():
            sampled |= {} if self._sample.exception() else self._sample.result()
            self._sample, self._sample_time = None, now + _SAMPLE_SECONDS
        if not self._sample and now >= self._sample_time and len(pipelines) < len(self._layout.shards):
            self._sample = background(self._newest)
        self._compare(sampled | {shard: pipeline.entities.slots for shard, pipeline in pipelines.items()})

    def _newest(self) -> dict[int, set[str]]:
        names: dict[int, set[str]] = {shard: set() for shard in range(len(self._layout.shards))}
        sample = history.sample(self._layout.kafka, self._layout.names.inputs, _SAMPLE_MESSAGES)
        for source, messages in sample.items():
            entity = self._decoder.decode(messages).samples.entity
            names[clients.partition(source).partition] |= {entity.values[n] for n in np.unique(entity.codes)}
        return names

    def _compare(self, entities: Mapping[int, Collection[str]]) -> None:
        seen: set[str] = set()
        for shard, names in entities.items():
            if split := seen.intersection(names):
                self._vitals.faults["split_entity"] += 1
                log.error(
                    "an entity is on two partitions, though input.keyed_by_entity is set, so each of two "
                    "models sees only part of it: key the records by entity, or unset it",
                    extra={"entity": min(split), "entities": len(split), "shard": shard},
                )
            seen.update(names)
