"""One pass of a recording through a pipeline, and all that watches it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import NamedTuple, NoReturn

import numpy as np
from tqdm import tqdm

from streamkm import runner
from streamkm.errors import UserError
from streamkm.evaluate import Judge
from streamkm.files import order
from streamkm.files.findings import Findings, Outage
from streamkm.files.reading import Recording
from streamkm.files.summary import Summary
from streamkm.files.writer import Writer
from streamkm.pipeline import Pipeline, PipelineSettings
from streamkm.records import Decoded, Feed, Outcome, Step, Vitals
from streamkm.rows import Samples
from streamkm.sweep import Sweep
from streamkm.web.report import Report

_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


class Plan(NamedTuple):
    recording: Recording
    settings: PipelineSettings
    since: float | None = None
    until: float | None = None
    labelled: bool = False
    outages: Sequence[Outage] | None = None
    swept: bool = False
    outputs: Mapping[str, Path] = {}  # scores, alerts, report


def run_backtest(plan: Plan) -> "Backtest":
    """Take the recording to be in time order. If it turns out not to be, start again and sort it."""
    try:
        return Backtest(plan).run(sort=False)
    except order.DisorderError:
        pass  # leave the handler first, which frees the first attempt's models
    return Backtest(plan).run(sort=True)


class Backtest:
    def __init__(self, plan: Plan) -> None:
        self.plan, detector = plan, plan.settings.detector
        self._pipeline = Pipeline(plan.settings.model_copy(update={"input": plan.recording.settings}))
        self.findings, self.summary = Findings(), Summary()
        self.figures: dict[str, float] = {}
        self.sweep = None
        if (plan.swept or "report" in plan.outputs) and not detector.threshold:
            self.sweep = Sweep(detector.sensitivity, plan.settings.incidents, self._pipeline.mutes)
        self._judge = Judge(detector.sensitivity) if plan.labelled or plan.outages is not None else None
        self._writer = Writer(plan.outputs.get("scores"), plan.outputs.get("alerts"))

    def run(self, sort: bool) -> "Backtest":
        observers: list[runner.Observer] = [self]
        if page := self.plan.outputs.get("report"):
            observers.append(report := Report())
        task = "Sorting and replaying" if sort else "Replaying"
        with (
            closing(self._writer),
            tqdm(desc=task, total=1, bar_format=_BAR, leave=False, disable=None) as bar,
        ):
            runner.run(runner.Local(self._pipeline, self._steps(sort, bar)), observers, Vitals(), Event())
        if self._judge:
            self.figures = self._judged(self._judge)
        if page:
            report.write(page, list(self._curve()), self.figures)
        return self

    def attach(self, shard: int, pipeline: Pipeline) -> None:
        pass

    def detach(self, shard: int) -> None:
        pass

    def observe(self, outcome: Outcome) -> None:
        for part in self.summary, self._writer, self.sweep, self._judge:
            if part:
                part.observe(outcome)

    def _steps(self, sort: bool, bar: "tqdm[NoReturn]") -> Iterator[Step]:
        name, read, done = self.plan.recording.name, 0, 0

        def batches() -> Iterator[Samples]:
            nonlocal read
            for batch in map(self._in_range, self.plan.recording.samples(self.findings)):
                read += len(batch)
                bar.update(self.plan.recording.progress() / (1 + sort) - bar.n)
                yield batch

        ordered = order.sorted_by_time(batches()) if sort else order.checked(batches())
        for batch in order.without_strays(ordered, self.findings.rejected):
            yield Step([Feed(name, Decoded(batch))])
            done += len(batch)
            if sort:
                bar.update((1 + done / read) / 2 - bar.n)
        if not read:
            raise UserError(f"Nothing in {name} lies between --since and --until.")
        yield Step([Feed(name, Decoded(Samples.empty()), drained=True)], final=True)

    def _in_range(self, batch: Samples) -> Samples:
        since, until = self.plan.since, self.plan.until
        if since is None and until is None:
            return batch
        inside = (batch.time >= (since or 0)) & (batch.time < (np.inf if until is None else until))
        return batch.take(np.flatnonzero(inside))

    def _judged(self, judge: Judge) -> dict[str, float]:
        if self.plan.outages is not None:
            judge.outline(self.plan.outages)
        elif any((~np.isnan(marks.truth)).any() for marks in self.findings.marks):
            judge.label(self.findings.marks)
        else:
            raise UserError("No row has a value under --label-column. Check its name, or use --outages.")
        figures = judge.figures()
        if not figures["outages"]:
            self.findings.notes.append(
                "No outage falls on any vector: check the entity names and the time zone."
            )
        return figures | {"incidents": self.summary.opened["anomaly"]}

    def _curve(self) -> Iterator[dict[str, float]]:
        for sensitivity, count in self.sweep.incidents.items() if self.sweep else ():
            alarms = self._judge.alarms(sensitivity) if self._judge else {}
            point = {"sensitivity": sensitivity, "incidents_per_week": self.summary.per_week(count)}
            yield point | {name: alarms[name] for name in ("precision", "recall") if name in alarms}
