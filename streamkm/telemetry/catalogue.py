"""Every metric that streamkm exports. The collectors and docs/metrics.md both follow this list."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from itertools import product
from typing import Literal

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric as Family

from streamkm.arrays import Floats

# Prometheus sees no increase in the first sample of a series, so counters of rare events start at 0.
FAULTS = (
    "alertmanager", "commit_failed", "fenced", "gap", "offsets_expired", "partitions_added",
    "registry_unavailable", "restore_failed", "split_entity", "state_lost", "unkeyed_record",
)  # fmt: skip
EVENTS = tuple(product(("anomaly", "silence", "new_normal"), ("opened", "updated", "resolved")))


class Metric(Enum):
    """A member's name, in lower case after `streamkm_`, is the name of the metric."""

    # fmt: off
    INERTIA = "gauge", "", "Mean inertia of the warm models."
    INERTIA_MEDIAN = "gauge", "", "Median inertia of the warm models, which one outage does not move."
    CLUSTER_SIZE = "gauge", "rank", "Mean share of a warm model's recent rows in its cluster of this rank."
    DRIFT = "gauge", "kind", "Mean centroid movement, or occupancy shift, of the warm models."
    MODELS = "gauge", "state", "Models that are warming or warm."
    WARMUP_RATIO = "gauge", "", "Mean progress of the models through their warm-up, from 0 to 1."
    ENTITIES = "gauge", "state", "Entities that are warming, normal, anomalous or silent."
    ENTITY_CAP_RATIO = "gauge", "", "Entities of the fullest shard, as a share of the cap."
    OPEN_INCIDENTS = "gauge", "kind severity", "Incidents that are open."
    ALERTS_TOTAL = "counter", "kind state", "Events written to the alert topic."
    SCORE_RATIO = "histogram", "", "Score over threshold, of each scored row. Above 1 is anomalous."

    ENTITY_SCORE = "gauge", "entity", "The entity's latest score."
    ENTITY_THRESHOLD = "gauge", "entity", "The entity's latest threshold."
    ENTITY_INCIDENT = "gauge", "entity incident kind severity", "1 while this incident is open."
    ENTITY_WARMUP_RATIO = "gauge", "entity", "Progress of the entity's model through its warm-up."
    ENTITY_INERTIA = "gauge", "entity", "Inertia of the entity's model."
    ENTITY_CLUSTER_SIZE = "gauge", "entity rank", "Share of its model's recent rows in the cluster."
    ENTITY_DRIFT = "gauge", "entity kind", "Centroid movement, or occupancy shift, of the entity's model."

    MESSAGES_TOTAL = "counter", "", "Messages read, rejected ones included."
    VECTORS_TOTAL = "counter", "", "Rows given to the detector."
    REJECTS_TOTAL = "counter", "reason", "Messages that could not be decoded."
    DROPPED_TOTAL = "counter", "reason", "Samples or values that were decoded but left out."
    CONSUMER_LAG_MESSAGES = "gauge", "topic partition", "Messages not yet read."
    BATCH_SECONDS = "histogram", "", "Time to decode, assemble and score a batch."
    REFITS_TOTAL = "counter", "", "Lloyd refits."
    REFIT_SECONDS_TOTAL = "counter", "", "Time spent in refits."

    READY = "gauge", "", "1 if /readyz succeeds."
    STALL_SECONDS = "gauge", "", "Time since the loop last made progress."
    SHARDS = "gauge", "", "Shards that this replica owns. A standby has none."
    REBALANCES_TOTAL = "counter", "", "Rebalances of the consumer group."
    FAULTS_TOTAL = "counter", "kind", "Troubles that the daemon survived. Its log has the details."
    COMMIT_SECONDS = "gauge", "", "Duration of the latest commit."
    CHECKPOINT_TIMESTAMP_SECONDS = "gauge", "", "When the latest checkpoint ended, or the shard was gained."
    CHECKPOINT_BYTES = "gauge", "", "Size of the latest checkpoint."
    CHECKPOINT_SECONDS = "gauge", "", "Duration of the latest checkpoint."
    RESTORE_SECONDS = "gauge", "", "Duration of the latest restore."
    # fmt: on

    def __init__(self, kind: Literal["counter", "gauge", "histogram"], labels: str, meaning: str) -> None:
        self.exported = f"streamkm_{self.name.lower()}"
        self.kind = kind
        self.labels = labels.split()
        self.meaning = meaning

    def of(self, value: float) -> Family:
        return self.by([((), value)])

    def each(self, values: Mapping[str, float]) -> Family:
        """A series for each value of the only label."""
        return self.by(((label,), value) for label, value in values.items())

    def by(self, series: Iterable[tuple[Sequence[str], float]]) -> Family:
        """A series for each tuple of label values. NaN stands for no series, as it would spoil every sum."""
        build = CounterMetricFamily if self.kind == "counter" else GaugeMetricFamily
        family = build(self.exported, self.meaning, labels=self.labels)
        for labels, value in series:
            if not np.isnan(value):
                family.add_metric(labels, float(value))
        return family

    def buckets(self, edges: Iterable[float], counts: Floats, total: float) -> Family:
        """A histogram, from how many values were at most each edge."""
        buckets = [
            (str(float(edge)).replace("inf", "+Inf"), float(count))
            for edge, count in zip(edges, counts, strict=True)
        ]
        return HistogramMetricFamily(self.exported, self.meaning, buckets, total)
