"""Detection figures for a replay, from the user's own labels or outage windows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streamkm.arrays import Bools, Floats, Ints
from streamkm.detector.settings import rescaled
from streamkm.files.findings import Marks, Outage
from streamkm.mutes import matches
from streamkm.records import Outcome
from streamkm.rows import Labels

SLACK = 5
"""An alarm may miss an outage by this many rows."""

GAP = 10
"""Flagged rows at most this far apart are one alarm."""


class Judged(NamedTuple):
    """One entity's labelled rows, in time order."""

    truth: Bools
    score: Floats  # 0 during warm-up
    threshold: Floats


class Judge:
    """Keeps every score, to hold them against labels at the end."""

    def __init__(self, sensitivity: float) -> None:
        self._sensitivity = sensitivity
        self._ids: dict[str, int] = {}
        self._batches: list[tuple[Ints, Floats, Floats, Floats]] = []
        self._blamed: defaultdict[str, list[tuple[float, str]]] = defaultdict(list)
        self._judged: list[Judged] = []
        self._verdicts: list[bool] = []

    def observe(self, outcome: Outcome) -> None:
        vectors, scores = outcome.vectors, outcome.scores
        score = np.nan_to_num(scores.score)
        self._batches.append((self._identify(vectors.entity), vectors.time, score, scores.threshold))
        for alert in outcome.alerts:
            if alert.kind == "anomaly" and alert.state == "opened" and alert.causes:
                self._blamed[alert.entity].append((alert.time.timestamp(), alert.causes[0].metric))

    def label(self, marks: Sequence[Marks]) -> None:
        """Give each vector the highest label from its own time up to the next vector's."""
        ids = np.concatenate([self._identify(each.entity) for each in marks])
        times = np.concatenate([each.time for each in marks])
        labels = np.concatenate([each.truth for each in marks])
        causes = Labels.join(
            [each.causes or Labels(np.zeros(len(each.time), np.int32), [""]) for each in marks]
        )
        marked = _grouped(ids, times)
        for name, time, score, threshold in self._entities():
            rows = marked.get(self._ids[name], ids[:0])
            rows = rows[times[rows] >= time[0]]
            vector = time.searchsorted(times[rows], "right") - 1
            truth = np.full(len(time), np.nan)
            np.fmax.at(truth, vector, labels[rows])
            known = ~np.isnan(truth)
            self._judged.append(Judged(truth[known] > 0, score[known], threshold[known]))
            for moment, metric in self._blamed[name]:
                first = times[rows].searchsorted(moment - 1e-6)
                self._judge_cause(metric, [causes[row] for row in rows[first : first + 1]])

    def outline(self, outages: Sequence[Outage]) -> None:
        """Take the vectors in these windows for outages, and all others for normal."""
        for name, time, score, threshold in self._entities():
            own = [each for each in outages if matches(name, each.entity)]
            truth = np.zeros(len(time), bool)
            for outage in own:
                first = time.searchsorted(outage.start)
                # An outage between two vectors shows in the later one.
                inside = first > 0 or outage.end >= time[0]
                truth[first : max(time.searchsorted(outage.end, "right"), first + 1)] |= inside
            self._judged.append(Judged(truth, score, threshold))
            for moment, metric in self._blamed[name]:
                self._judge_cause(metric, [each.causes for each in own if each.start <= moment <= each.end])

    def figures(self) -> dict[str, float]:
        """All figures that the labels allow."""
        ranked = [average_precision(each.truth, each.score) for each in self._judged if each.truth.any()]
        means: dict[str, Sequence[float]] = {"auc_pr": ranked, "cause_precision": self._verdicts}
        found = {name: float(np.mean(values)) for name, values in means.items() if values}
        return self.alarms(self._sensitivity) | found

    def alarms(self, sensitivity: float) -> dict[str, float]:
        """The figures that depend on the threshold, pooled over entities."""
        total = Counter[str]()
        for truth, score, threshold in self._judged:
            total.update(_alarm_counts(truth, score > rescaled(threshold, self._sensitivity, sensitivity)))
        outages, caught, false = total["outages"], total["caught"], total["false_alarms"]
        shares = {
            "recall": (caught, outages),
            "precision": (caught, caught + false),
            "alarm_f1": (2 * caught, outages + caught + false),
            "normal_flagged": (total["noise"], total["normal"]),
        }
        counts = {"outages": outages, "caught": caught, "false_alarms": false}
        return {**counts, **{name: part / whole for name, (part, whole) in shares.items() if whole}}

    def _judge_cause(self, metric: str, labelled: Sequence[str]) -> None:
        if causes := " ".join(labelled).strip():
            self._verdicts.append(f" {metric} " in f" {causes} ")

    def _identify(self, entity: Labels[str]) -> Ints:
        used = entity.compacted()
        ids = [self._ids.setdefault(name, len(self._ids)) for name in used.values]
        return np.array(ids, np.int64)[used.codes]

    def _entities(self) -> Iterator[tuple[str, Floats, Floats, Floats]]:
        ids, time, score, threshold = map(np.concatenate, zip(*self._batches, strict=True))
        names = list(self._ids)
        for entity, rows in _grouped(ids, time).items():
            yield names[entity], time[rows], score[rows], threshold[rows]


def average_precision(truth: Bools, score: Floats) -> float:
    """The mean, over outage rows, of the precision among the rows that score at least as high.

    >>> average_precision(np.array([True, False, True]), np.array([9.0, 5.0, 5.0]))  # (1/1 + 2/3) / 2
    0.8333333333333333
    """
    everything, positives = np.sort(score), np.sort(score[truth])
    hits = len(positives) - positives.searchsorted(positives)
    return float(np.mean(hits / (len(everything) - everything.searchsorted(positives))))


def _alarm_counts(truth: Bools, flagged: Bools) -> dict[str, int]:
    rows = np.arange(len(truth))
    near = _any_between(truth, rows - SLACK, rows + SLACK)
    first, last = _runs(truth, 1)
    return {
        "outages": len(first),
        "caught": int(_any_between(flagged, first - SLACK, last + SLACK).sum()),
        "false_alarms": int((~_any_between(near, *_runs(flagged, GAP))).sum()),
        "noise": int((flagged & ~near).sum()),
        "normal": int((~near).sum()),
    }


def _runs(mask: Bools, gap: int) -> tuple[Ints, Ints]:
    """The first and last row of each run of true values that are at most `gap` apart."""
    rows = np.flatnonzero(mask)
    return rows[np.diff(rows, prepend=-np.inf) > gap], rows[np.diff(rows, append=np.inf) > gap]


def _any_between(mask: Bools, first: Ints, last: Ints) -> Bools:
    before = np.append(0, mask.cumsum())
    return np.asarray(before.take(last + 1, mode="clip") > before.take(first, mode="clip"))


def _grouped(ids: Ints, time: Floats) -> dict[int, Ints]:
    """Each entity's rows, in time order."""
    order = np.lexsort((time, ids))
    distinct, starts = np.unique(ids[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=False))
