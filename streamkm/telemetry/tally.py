"""Running totals of a process's work. They outlive its shards, so that no counter ever falls."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from prometheus_client.metrics_core import Metric as Family

from streamkm.arrays import Floats
from streamkm.records import Outcome
from streamkm.telemetry.catalogue import EVENTS, Metric


class _Histogram:
    def __init__(self, metric: Metric, *edges: float) -> None:
        self._metric = metric
        self._edges = (*edges, np.inf)
        self._counts = np.zeros(len(self._edges))
        self._total = 0.0

    def add(self, values: Floats) -> None:
        """Count values that are not negative. NaN counts for nothing."""
        self._counts += [np.count_nonzero(values <= edge) for edge in self._edges]
        self._total += np.fmax(values, 0).sum()

    def family(self) -> Family:
        return self._metric.buckets(self._edges, self._counts, self._total)


class Tally:
    def __init__(self) -> None:
        self._refits = 0
        self._refit_seconds = 0.0
        self._messages = 0
        self._vectors = 0
        self._alerts = Counter(dict.fromkeys(EVENTS, 0))
        self._rejects: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._ratios = _Histogram(Metric.SCORE_RATIO, 0.25, 0.5, 0.75, 0.9, 1, 1.5, 2, 4, 10)
        self._batches = _Histogram(Metric.BATCH_SECONDS, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)

    def add(self, outcome: Outcome, refits: int, refit_seconds: float) -> None:
        self._refits += refits
        self._refit_seconds += refit_seconds
        self._messages += outcome.messages
        self._vectors += len(outcome.vectors)
        self._alerts.update((alert.kind, alert.state) for alert in outcome.alerts)
        self._rejects.update(letter.reason for letter in outcome.dead_letters)
        self._dropped.update(outcome.dropped)
        if outcome.messages or len(outcome.vectors):  # an idle tick is no batch
            self._ratios.add(outcome.scores.score / outcome.scores.threshold)
            self._batches.add(np.array([outcome.seconds]))

    def families(self) -> Iterator[Family]:
        yield Metric.MESSAGES_TOTAL.of(self._messages)
        yield Metric.VECTORS_TOTAL.of(self._vectors)
        yield Metric.ALERTS_TOTAL.by(self._alerts.items())
        yield Metric.REJECTS_TOTAL.each(self._rejects)
        yield Metric.DROPPED_TOTAL.each(self._dropped)
        yield Metric.REFITS_TOTAL.of(self._refits)
        yield Metric.REFIT_SECONDS_TOTAL.of(self._refit_seconds)
        yield self._ratios.family()
        yield self._batches.family()
