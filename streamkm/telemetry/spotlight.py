"""The few entities that have series of their own."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
from prometheus_client.metrics_core import Metric as Family

from streamkm.alerts import Alert
from streamkm.assemble.catalog import Patterns
from streamkm.telemetry.catalogue import Metric
from streamkm.telemetry.fleet import ranked
from streamkm.telemetry.settings import TelemetrySettings
from streamkm.telemetry.shard import Reading


class Spotlight:
    """Shows the pinned entities and the most anomalous.

    Only an incident takes a place from an entity that has one. Ranking by the latest score alone would
    change the set at each scrape, and fill Prometheus with short series.
    """

    def __init__(self, settings: TelemetrySettings) -> None:
        self._settings = settings
        self._pinned = Patterns(settings.pinned)
        self._alerted: deque[str] = deque(maxlen=settings.top_entities)
        self._top: list[str] = []

    def hear(self, alerts: Iterable[Alert]) -> None:
        """Remember incidents that may be over by the next scrape."""
        self._alerted.extendleft(alert.entity for alert in alerts if alert.state == "opened")

    def families(self, readings: Sequence[Reading]) -> Iterator[Family]:
        incidents = [alert for reading in readings for alert in reading.incidents]
        shown = self._choose(readings, incidents)
        rows = [(name, reading, reading.row(name)) for name, reading in shown.items()]
        models = [(name, reading.health, reading.model[row]) for name, reading, row in rows]
        warm = [(name, health, model) for name, health, model in models if health.warm[model] >= 1]

        yield Metric.ENTITY_SCORE.each({name: reading.score[row] for name, reading, row in rows})
        yield Metric.ENTITY_THRESHOLD.each({name: reading.threshold[row] for name, reading, row in rows})
        yield Metric.ENTITY_INCIDENT.by(
            ((alert.entity, alert.incident, alert.kind, alert.severity), 1)
            for alert in incidents
            if alert.entity in shown or alert.whole_stream
        )
        yield Metric.ENTITY_WARMUP_RATIO.each({name: health.warm[model] for name, health, model in models})
        yield Metric.ENTITY_INERTIA.each({name: health.inertia[model] for name, health, model in warm})
        yield Metric.ENTITY_DRIFT.by(
            ((name, kind), getattr(health, kind)[model])
            for name, health, model in warm
            for kind in ("movement", "shift")
        )
        yield Metric.ENTITY_CLUSTER_SIZE.by(
            ((name, rank), size)
            for name, health, model in warm
            for rank, size in ranked(health.sizes[model]).items()
        )

    def _choose(self, readings: Sequence[Reading], incidents: Sequence[Alert]) -> dict[str, Reading]:
        count = self._settings.top_entities
        names = chain.from_iterable(reading.slots for reading in readings) if self._settings.pinned else ()
        pinned = heapq.nsmallest(self._settings.max_pinned, filter(self._pinned.match, names))
        candidates = chain(
            (alert.entity for alert in heapq.nlargest(count, incidents, key=lambda one: one.ratio)),
            self._alerted.copy(),
            self._top,
            (name for _, name in heapq.nlargest(count, _highest(readings, count))),
        )
        owners = {
            name: reading
            for name in chain(candidates, pinned)
            for reading in readings
            if name in reading.slots
        }
        self._top = list(islice(owners, count))
        return {name: owners[name] for name in chain(self._top, pinned)}


def _highest(readings: Sequence[Reading], count: int) -> Iterator[tuple[float, str]]:
    """Each shard's entities that are highest against their thresholds."""
    for reading in readings:
        ratio = np.fmax(reading.score / reading.threshold, 0)
        for row in np.argsort(-ratio)[:count]:
            yield ratio[row], reading.names[reading.live[row]]
