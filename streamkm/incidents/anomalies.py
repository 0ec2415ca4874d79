"""The events of anomalies: what opened, why, and how it ended."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.alerts import Alert, Cause, ModeLabel, unnamed
from streamkm.arrays import Arrays, Bools, Ints, from_json, grown, to_json
from streamkm.detector.models import Models
from streamkm.incidents import wording
from streamkm.incidents.book import Incidents
from streamkm.incidents.runs import CALM, NORMAL, PEAK, RUN, mark
from streamkm.incidents.settings import IncidentSettings
from streamkm.records import Scores
from streamkm.rows import Vectors

REMEMBERED = 1000  # resolved incidents that can still be accepted or rejected


class Peak(NamedTuple):
    """An incident's worst row."""

    entity: str
    time: float
    row: dict[str, float]


class Anomalies:
    def __init__(self, settings: IncidentSettings, incidents: Incidents, models: Models) -> None:
        self._settings, self._incidents, self._models = settings, incidents, models
        self._runs: NDArray[Any] = np.empty(0, RUN)
        self.peaks: dict[str, Peak] = {}  # by incident, oldest first

    def follow(self, vectors: Vectors, scores: Scores, heeded: Bools) -> Iterator[tuple[int, Alert]]:
        """Yield each event with the row that caused it. A row that is not heeded counts as normal."""
        self._runs = grown(self._runs, len(vectors.entity.values))
        marks = mark(
            self._runs,
            vectors.entity.codes,
            vectors.time,
            scores,
            heeded,
            self._settings.quiet_rows,
            self._settings.quiet_time,
        )
        for row in np.flatnonzero(marks).tolist():
            if marks[row] & PEAK and (alert := self._peaked(vectors, scores, row)):
                yield row, alert
            if marks[row] & (CALM | NORMAL):
                yield row, self._ended(vectors, scores, row, heeded[row])

    def clear(self, slots: Ints) -> None:
        self._runs[slots[slots < len(self._runs)]] = 0

    def align(self, capacity: int) -> None:
        """Have a run under way exactly where an incident is open."""
        runs, self._runs = grown(self._runs, capacity), np.zeros(capacity, RUN)
        for (slot, kind), alert in self._incidents.open.items():
            if kind == "anomaly":
                self._runs[slot] = (
                    runs[slot] if runs[slot]["peak"] else (alert.ratio, alert.time.timestamp(), 0)
                )

    def state(self) -> Arrays:
        return {"runs": self._runs, "peaks": to_json(self.peaks)}

    def restore(self, arrays: Arrays) -> None:
        self._runs = arrays["runs"].copy()
        self.peaks = {incident: Peak(*peak) for incident, peak in from_json(arrays["peaks"]).items()}

    def _peaked(self, vectors: Vectors, scores: Scores, row: int) -> Alert | None:
        slot, time, entity = int(vectors.entity.codes[row]), float(vectors.time[row]), vectors.entity[row]
        causes, values = _explain(vectors, scores, row)
        mode_id = int(scores.mode[row])
        mode = self._models.mode(int(vectors.model.codes[row]), mode_id)
        ratio = scores.score[row] / scores.threshold[row]
        summary = wording.anomaly(entity, causes, mode)
        fields: dict[str, Any] = _figures(vectors, scores, row) | {
            "severity": "critical" if ratio >= self._settings.critical_ratio else "warning",
            "causes": causes,
            "mode": ModeLabel(id=mode_id, name=mode.name if mode else unnamed(mode_id)),
            "repeats": mode.incident if mode and mode.standing == "rejected" else None,
        }
        latest, alert = self._incidents.open.get((slot, "anomaly")), None
        if not latest:
            latest = alert = self._incidents.begin(slot, "anomaly", time, summary, **fields)
        elif _material(latest, latest.model_copy(update=fields)):
            alert = self._incidents.follow(slot, "anomaly", "updated", time, summary, **fields)
        self._remember(latest.incident, Peak(entity, time, values))
        return alert

    def _ended(self, vectors: Vectors, scores: Scores, row: int, heeded: bool) -> Alert:
        slot, time, entity = int(vectors.entity.codes[row]), float(vectors.time[row]), vectors.entity[row]
        fields = _figures(vectors, scores, row)
        if not (latest := self._incidents.open.get((slot, "anomaly"))):
            summary = f"{entity} has a new normal: a pattern that recurs has been learned"
            return self._incidents.begin(
                slot, "new_normal", time, summary, state="resolved", severity="info", **fields
            )
        lasted = wording.span(max(time - latest.since.timestamp(), 0))  # its clock may have gone back
        summary = f"{entity} is back to normal after {lasted}"
        if not heeded:
            summary = f"{entity} is muted, which closes its incident after {lasted}"
        elif scores.new_normal[row]:
            changed = ", ".join(cause.metric for cause in latest.causes[:2]) or "its metrics"
            summary = f"{entity} has a new normal: after {lasted}, the change in {changed} has been learned"
            fields["kind"] = "new_normal"
        return self._incidents.follow(slot, "anomaly", "resolved", time, summary, **fields)

    def _remember(self, incident: str, peak: Peak) -> None:
        self.peaks[incident] = peak
        if len(self.peaks) >= 2 * (len(self._incidents.open) + REMEMBERED):
            kept = {
                *list(self.peaks)[-REMEMBERED:],
                *(alert.incident for alert in self._incidents.open.values()),
            }
            self.peaks = {incident: peak for incident, peak in self.peaks.items() if incident in kept}


def _figures(vectors: Vectors, scores: Scores, row: int) -> dict[str, Any]:
    figures = {
        "score": scores.score[row],
        "threshold": scores.threshold[row],
        "distance": scores.distance[row],
    }
    known = {name: float(value) for name, value in figures.items() if np.isfinite(value)}
    return known | {"backfill": bool(vectors.backfill[row])}


def _explain(vectors: Vectors, scores: Scores, row: int) -> tuple[tuple[Cause, ...], dict[str, float]]:
    """The row's first cause, up to four more that matter, and all its values."""
    cells = vectors.cells(row)
    names = [vectors.metric.values[code] for code in vectors.metric.codes[cells].tolist()]
    value, expected, share = vectors.value[cells], scores.expected[cells], scores.share[cells]
    blamed = np.flatnonzero((share > 0) & np.isfinite(value + expected)).tolist()
    causes = tuple(
        Cause(
            metric=names[i], value=value[i], expected=float(f"{expected[i]:.12g}"), share=round(share[i], 3)
        )
        for rank, i in enumerate(sorted(blamed, key=lambda i: (-share[i], names[i]))[:5])
        if not rank or share[i] >= 0.1
    )
    return causes, {name: v for name, v in zip(names, value.tolist(), strict=True) if not np.isnan(v)}


def _material(told: Alert, now: Alert) -> bool:
    """Worth another event: it became critical, is now recognised, or is clearly worse for another reason."""
    known = {cause.metric for cause in told.causes}
    new_cause = any(cause.metric not in known for cause in now.causes[:1]) and now.ratio >= 1.5 * told.ratio
    return now.severity != told.severity or now.repeats not in (None, told.repeats) or new_cause
