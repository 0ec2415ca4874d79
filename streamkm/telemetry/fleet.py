"""Aggregates over all the entities and models of a replica."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from prometheus_client.metrics_core import Metric as Family

from streamkm.arrays import Floats
from streamkm.telemetry.catalogue import Metric
from streamkm.telemetry.shard import Reading


def families(readings: Sequence[Reading]) -> Iterator[Family]:
    """Counts start at 0; a mean over nothing has no series, so that it cannot dilute another replica's."""
    states = np.zeros(4)
    incidents = Counter(dict.fromkeys(product(("anomaly", "silence"), ("info", "warning", "critical")), 0))
    for reading in readings:
        states += _states(reading)
        incidents.update((alert.kind, alert.severity) for alert in reading.incidents)
    yield Metric.ENTITIES.each(dict(zip(("warming", "normal", "anomalous", "silent"), states, strict=True)))
    yield Metric.OPEN_INCIDENTS.by(incidents.items())
    yield Metric.ENTITY_CAP_RATIO.of(max((reading.cap_ratio for reading in readings), default=0))

    def column(name: str) -> Floats:
        return np.concatenate([getattr(reading.health, name) for reading in readings] or [[]])

    progress = column("warm")
    warm = progress >= 1
    inertia, sizes = column("inertia")[warm], column("sizes")[warm]
    yield Metric.MODELS.each({"warming": (~warm).sum(), "warm": warm.sum()})
    yield Metric.WARMUP_RATIO.of(_mean(progress))
    yield Metric.INERTIA.of(_mean(inertia))
    yield Metric.INERTIA_MEDIAN.of(float(np.median(inertia)) if warm.any() else np.nan)
    yield Metric.DRIFT.each({kind: _mean(column(kind)[warm]) for kind in ("movement", "shift")})
    yield Metric.CLUSTER_SIZE.each(ranked(np.sort(sizes).mean(axis=0)) if warm.any() else {})


def ranked(sizes: Floats) -> dict[str, float]:
    """Number the clusters in use from the largest, with two digits so that they sort as text.

    >>> ranked(np.array([0.25, 0, 0.75]))
    {'01': 0.75, '02': 0.25}
    """
    return {
        f"{rank:02}": size for rank, size in enumerate(sorted(sizes.tolist(), reverse=True), 1) if size > 0
    }


def _states(reading: Reading) -> list[int]:
    state = (reading.health.warm[reading.model] >= 1).astype(np.intp)
    anomalous = [reading.slots[alert.entity] for alert in reading.incidents if alert.kind == "anomaly"]
    state[np.searchsorted(reading.live, anomalous)] = 2
    state[reading.silent] = 3
    return list(np.bincount(state, minlength=4))


def _mean(values: Floats) -> float:
    return float(values.mean(dtype=np.float64)) if len(values) else np.nan
