"""The daemon's pipeline, for arrays in memory."""

from collections.abc import Sequence
from math import nan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamkm.alerts import Alert, Mode
from streamkm.arrays import Bools, Codes, Floats
from streamkm.detector.settings import DetectorSettings
from streamkm.formats.names import coded
from streamkm.formats.values import LATEST, numbers
from streamkm.formats.vocabulary import Vocabulary
from streamkm.incidents.settings import EntitySettings, IncidentSettings
from streamkm.jit import kernel
from streamkm.pipeline import Pipeline, PipelineSettings
from streamkm.records import Decoded, Feed, Step
from streamkm.rows import Samples, Series


class Result(NamedTuple):
    """Arrays with an item for each row given, and the events that those rows caused."""

    score: Floats  # NaN during warm-up, and for a row that was left out
    threshold: Floats
    anomalous: Bools  # score > threshold
    distance: Floats  # to the nearest centroid, in standard deviations
    alerts: Sequence[Alert]


class Detector:
    """Keeps a k-means model for each entity, and scores each row before it learns from it.

    An entity's scores depend only on its own rows, in order: not on other entities, nor on how rows are
    split over calls. It needs a few hundred rows to warm up, and takes whatever it sees then as normal.
    Keywords are the `detector` settings of the config file, such as `sensitivity`.

    >>> values = np.random.default_rng(0).normal(50, 2, (1000, 2))
    >>> values[900, 1] = 90
    >>> result = Detector(["cpu", "rps"]).process(["web-1"] * 1000, 60 * np.arange(1000), values)
    >>> int(result.anomalous.argmax()), result.alerts[0].causes[0].metric
    (900, 'rps')
    """

    def __init__(
        self, metric_names: Sequence[str], *, max_entities: int = 1_000_000, **settings: Any
    ) -> None:
        self.metric_names = tuple(map(str, metric_names))
        if isinstance(metric_names, str) or not 0 < len(set(self.metric_names)) == len(self.metric_names):
            raise ValueError(f"metric_names must be a list of distinct names, not {metric_names!r}")
        self._series = [Series(name) for name in self.metric_names]
        self._names = Vocabulary()
        detector = DetectorSettings(**settings)
        if len(self._series) > detector.max_metrics:
            raise ValueError(f"{len(self._series)} metrics are more than max_metrics, {detector.max_metrics}")
        self._pipeline = Pipeline(
            PipelineSettings(
                detector=detector,
                entities=EntitySettings(limit=max_entities, retire_after=None),
                incidents=IncidentSettings(silence=False),
            )
        )

    def process(self, entities: ArrayLike, timestamps: ArrayLike, values: ArrayLike) -> Result:
        """Take names, epoch seconds and rows x metrics. NaN, or a value beyond 1e100, is missing."""
        samples = self._samples(entities, np.asarray(timestamps), np.ascontiguousarray(values, np.float64))
        outcome = self._pipeline.advance(Step([Feed("arrays", Decoded(samples), drained=True)]))
        scores, vectors = outcome.scores, outcome.vectors
        columns: list[Any] = [scores.score, scores.threshold, scores.anomalous, scores.distance]
        if len(vectors) < len(samples):
            slots = self._pipeline.entities.admit(samples.entity)
            kept = _kept(slots, samples.time, vectors.entity.codes, vectors.time)
            for i, blank in enumerate((nan, nan, False, nan)):
                columns[i], scored = np.full(len(samples), blank), columns[i]
                columns[i][kept] = scored
        return Result._make([*columns, outcome.alerts])

    def modes(self, entity: str) -> list[Mode]:
        """The entity's centroids, in its metrics' own units."""
        return self._pipeline.models.modes(self._pipeline.entities.slots[str(entity)])

    def _samples(self, entities: ArrayLike, times: Any, values: Floats) -> Samples:
        names = np.asarray(entities)
        if times.ndim != 1 or names.shape != times.shape or values.shape != (len(times), len(self._series)):
            raise ValueError(
                f"entities and timestamps must have shape (n,) and values (n, {len(self._series)}), "
                f"not {names.shape}, {times.shape} and {values.shape}"
            )
        if times.dtype.kind == "M":
            times = (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        times = times.astype(np.float64)  # a copy: for a read-only array, every kernel would compile anew
        if not (valid := (times >= 0) & (times < LATEST)).all():
            row = valid.argmin()
            raise ValueError(
                f"timestamps must be epoch seconds from 1970 to 2200, and row {row} has {times[row]}"
            )
        if len(self._names.names) > 2 * self._pipeline.entities.limit:
            self._names = Vocabulary()
        entity = coded(names, self._names)
        return Samples.dense(entity, times, self._series, numbers(values))


@kernel
def _kept(slots: Codes, times: Floats, kept_slots: Codes, kept_times: Floats) -> Bools:
    """Which rows became vectors: not repeats, rows out of order, or those past the limit on entities."""
    kept, found = np.zeros(len(slots), np.bool_), 0
    for row in range(len(slots)):
        kept[row] = (
            found < len(kept_slots) and slots[row] == kept_slots[found] and times[row] == kept_times[found]
        )
        found += kept[row]
    return kept
