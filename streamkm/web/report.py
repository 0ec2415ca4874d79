"""The backtest report: the status page's views of a whole replay, in one file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from streamkm.arrays import Bools, Floats, Ints
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome
from streamkm.roster import Roster
from streamkm.web import views
from streamkm.web.fleet import Fleet
from streamkm.web.history import Batch, Records, Ring, Trace
from streamkm.web.page import page
from streamkm.web.views import Json

ENTITIES = 100  # that get a page: those with the most incidents
INCIDENTS = 1000  # the latest are listed
_POINTS = 1500  # an entity's share of the history
_CELLS = 4_000_000  # held in memory
_DRAWN = 60_000  # points in the file


class Report:
    """An observer that keeps each entity's worst row in each span of time. Spans widen as rows pile up."""

    def __init__(self) -> None:
        self._fleet = Fleet(remembered=20 * INCIDENTS)
        self._entities, self._metrics = Roster(1_000_000), Roster(200_000)
        self._traces: list[Trace] = []
        self._widths: list[Ints] = []  # how many cells each point has
        self._span = 1.0
        self._rows, self._start, self._end = 0, np.inf, -np.inf
        self._opened: Counter[str] = Counter()

    def attach(self, shard: int, pipeline: Pipeline) -> None:
        self._fleet.attach(shard, pipeline)

    def detach(self, shard: int) -> None:
        self._fleet.detach(shard)

    def observe(self, outcome: Outcome) -> None:
        self._fleet.hear(outcome)
        self._opened.update(alert.entity for alert in outcome.alerts if alert.state == "opened")
        vectors, scores = outcome.vectors, outcome.scores
        if not len(vectors):
            return
        self._rows += len(vectors)
        self._start, self._end = min(self._start, vectors.time.min()), max(self._end, vectors.time.max())
        # Slots are reused; names are not.
        entity = self._entities.admit(vectors.entity.compacted()).astype(np.int64)
        rows = np.flatnonzero(_worst(entity, vectors.time, scores.score / scores.threshold, self._span))
        widths = np.diff(vectors.start)[rows]
        ring = Ring(len(rows), max(int(widths.sum()), 1))
        ring.add(Batch.of(vectors, scores, entity, self._metrics.admit(vectors.metric)), rows)
        self._traces.append(ring.read())
        self._widths.append(widths)
        while self._crowded():
            self._span *= 2
            self._thin()

    def write(self, path: Path, sweep: Sequence[Mapping[str, float]], figures: Mapping[str, float]) -> None:
        self._thin()
        names = sorted(self._entities.names, key=lambda name: -self._opened[name])[:ENTITIES]
        report = {
            "overview": {
                "entities": len(self._entities),
                "rows": self._rows,
                "opened": self._opened.total(),
                "start": float(self._start),
                "time": float(self._end),
                "sensitivity": self._fleet.pipelines[0].settings.detector.sensitivity,
                "incidents": views.incidents(self._fleet.stories(), INCIDENTS),
                "sweep": sweep,
                "figures": figures,
            },
            "entities": [self._entity(name, _DRAWN // len(names)) for name in names],
        }
        path.write_bytes(page(report))

    def _crowded(self) -> bool:
        """Past a few points for each entity, wider spans would save nothing."""
        points, cells = (sum(map(len, records)) for records in zip(*self._traces, strict=True))
        entities = len(self._entities)
        return (points > 2 * _POINTS * entities or cells > _CELLS) and points > 4 * entities

    def _thin(self) -> None:
        if self._traces:
            points, cells = map(np.concatenate, zip(*self._traces, strict=True))
            widths, kept = np.concatenate(self._widths), _worst_points(points, self._span)
            self._traces, self._widths = [Trace(points[kept], cells[kept.repeat(widths)])], [widths[kept]]

    def _entity(self, name: str, most: int) -> Json:
        points, cells = (
            records[records["entity"] == self._entities.slots[name]] for records in self._traces[0]
        )
        span = self._span
        while len(points) > most:
            points = points[_worst_points(points, span := 2 * span)]
        trace = Trace(points, cells[np.isin(cells["time"], points["time"])])
        return self._fleet.entity(name, trace, self._metrics.names, INCIDENTS // 10)


def _worst_points(points: Records, span: float) -> Bools:
    return _worst(points["entity"], points["time"], points["score"] / points["threshold"], span)


def _worst(entity: Ints, time: Floats, ratio: Floats, span: float) -> Bools:
    """Mark each entity's worst row in each span. Anomalous rows have shorter spans of their own."""
    anomalous = ratio > 1
    keys = np.stack([time // np.where(anomalous, span / 8, span), anomalous, entity])
    order = np.lexsort([-np.nan_to_num(ratio), *keys])
    kept = np.ones(len(order), bool)
    kept[order[1:]] = np.diff(keys[:, order]).any(axis=0)
    return kept
