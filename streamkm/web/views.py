"""What the pages show, as values ready for JSON."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.alerts import Alert, Mode
from streamkm.arrays import Floats
from streamkm.detector.modes import View
from streamkm.web.history import Trace

Json = dict[str, Any]

_CHARTS = 6  # metrics shown for an entity


class Story(NamedTuple):
    """An incident, by the latest event that described it and the one that ended it."""

    told: Alert
    ending: Alert | None = None

    def after(self, alert: Alert) -> "Story":
        return Story(self.told, alert) if alert.state == "resolved" else Story(alert)

    def json(self) -> Json:
        shown = {"incident", "kind", "entity", "severity", "summary", "causes", "backfill"}
        return self.told.model_dump(include=shown) | {
            "since": self.told.since.timestamp(),
            "until": self.ending and self.ending.time.timestamp(),
            "ending": self.ending and self.ending.summary,
        }


def incidents(stories: Sequence[Story], limit: int) -> Json:
    """The newest of those that are open, and of those that have ended."""
    groups = {"open": [s for s in stories if not s.ending], "recent": [s for s in stories if s.ending]}
    return {
        name: {"total": len(group), "items": [story.json() for story in group[-limit:][::-1]]}
        for name, group in groups.items()
    }


def charts(trace: Trace, metric_names: Sequence[str], stories: Sequence[Story]) -> Json:
    """The score, and the metrics that caused the latest incidents, then those that strayed furthest."""
    points, cells = trace
    blamed = [cause.metric for story in reversed(stories) for cause in story.told.causes]
    order = np.argsort(cells["metric"], kind="stable")
    codes, starts = np.unique(cells["metric"][order], return_index=True)
    series = {
        metric_names[code]: cells[part]
        for code, part in zip(codes.tolist(), np.split(order, starts[1:]), strict=False)
        if code >= 0
    }
    names = dict.fromkeys([*blamed, *sorted(series, key=lambda name: -_straying(series[name]))])
    return {
        "scores": _by_time(points["time"], score=points["score"], threshold=points["threshold"]),
        "metrics": [
            {"name": name, "cause": name in blamed}
            | _by_time(part["time"], value=part["value"], expected=part["value"] - part["excess"])
            for name in [name for name in names if name in series][:_CHARTS]
            for part in [series[name]]
        ],
    }


def model(modes: Sequence[Mode], view: View) -> Json:
    """The modes, and a map on the two directions in which the recent points vary most."""
    if not modes or not len(view.points):
        return {"modes": [mode.model_dump() for mode in modes], "map": None}
    points, centroids = np.nan_to_num(view.points).astype(float), np.nan_to_num(view.centroids).astype(float)
    middle = points.mean(axis=0)
    _, spread, directions = np.linalg.svd(points - middle, full_matrices=False)
    plane = np.zeros((2, points.shape[1]))
    plane[: len(directions)] = directions[:2]
    plane *= np.where(plane.sum(axis=1, keepdims=True) < 0, -1, 1)  # so that the map does not flip
    nearest = np.linalg.norm(points[:, None] - centroids, axis=2).argmin(axis=1)
    ids = np.asarray(view.ids)

    def placed(rows: Floats, labels: NDArray[Any]) -> list[list[float]]:
        return [
            [*xy, label]
            for xy, label in zip(((rows - middle) @ plane.T).round(3).tolist(), labels.tolist(), strict=True)
        ]

    return {
        "modes": [mode.model_dump() for mode in modes],
        "map": {
            "points": placed(points, ids[nearest]),
            "centroids": placed(centroids, ids),
            "variance": float((spread[:2] ** 2).sum() / ((spread**2).sum() or 1)),
        },
    }


def _straying(cells: NDArray[Any]) -> float:
    excess = np.abs(np.nan_to_num(cells["excess"]).astype(float))
    return float(excess.max() / (excess.mean() or 1))


def _by_time(times: Floats, **columns: NDArray[Any]) -> Json:
    """Columns in rising time, with no more digits than a chart can show."""
    times, rows = np.unique(times, return_index=True)
    return {"time": times.tolist()} | {
        name: _short(column[rows].astype(float)) for name, column in columns.items()
    }


def _short(values: Floats) -> list[float]:
    finite = values[np.isfinite(values)]
    if not len(finite) or not (scale := np.median(np.abs(finite - np.median(finite)))):
        return list(values.tolist())
    return list(values.round(3 - int(np.floor(np.log10(scale)))).tolist())
