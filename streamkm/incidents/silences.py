"""Entities, and whole streams, that stop reporting."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamkm.alerts import Alert
from streamkm.arrays import Arrays, Ints
from streamkm.clock import Clock, Gap
from streamkm.incidents.book import STREAM, Incidents
from streamkm.incidents.wording import moment, span
from streamkm.mutes import Mutes
from streamkm.records import Step
from streamkm.roster import Roster
from streamkm.rows import Labels, Vectors


class Silences:
    """A silence opens at the event time when a row was overdue, however late that is noticed.

    So the events are the same whether a silence is seen while it lasts, or only by the row that ends it.
    """

    def __init__(
        self, entities: Roster, incidents: Incidents, clock: Clock, mutes: Mutes, severity: str
    ) -> None:
        self._names, self._incidents, self._clock, self._mutes = entities.names, incidents, clock, mutes
        self._severity = severity
        self._wall = np.full(1, np.nan)  # the wall clock at the latest vector

    def ended(self, vectors: Vectors, gaps: Sequence[Gap], shard: int) -> Iterator[tuple[int, Alert]]:
        """Yield the events of the silences that these rows end, each with its row."""
        for gap in gaps:
            slot = STREAM if gap.whole else int(vectors.entity.codes[gap.row])
            backfill = bool(vectors.backfill[gap.row])
            if (slot, "silence") not in self._incidents.open:
                if self._muted(slot, gap.overdue, gap.end):
                    continue
                yield gap.row, self._begin(slot, gap.last, gap.overdue, backfill, shard)
            yield gap.row, self._end(slot, gap.last, gap.end, backfill)

    def lasting(self, slots: Ints, backfill: bool) -> Iterator[Alert]:
        """Open a silence for each of these overdue entities that has none."""
        if len(slots := slots[~self._incidents.silent[slots]]):
            overdue, _, present = self._clock.times(slots)
            entity = Labels(slots.astype(np.int32), self._names)
            told = ~(self._mutes.covers(entity, overdue) & self._mutes.covers(entity, present))
            for slot, time in zip(slots[told].tolist(), overdue[told].tolist(), strict=True):
                yield self._begin(slot, self._clock.heard[slot], time, backfill)

    def stream(self, step: Step, vectors: Vectors, drained: bool) -> Iterator[Alert]:
        """Only the wall clock can tell that a whole stream has stopped, once it is read to its end."""
        last, told = self._clock.latest, (STREAM, "silence") in self._incidents.open
        if len(vectors):
            self._wall[0] = step.now or np.nan
            if told:
                self._clock.resume(time := float(vectors.time[0]))
                yield self._end(STREAM, last, time, False)
        elif step.now and drained and not told:
            quiet, patience = step.now - self._wall[0], self._clock.patience()
            if quiet > patience and not self._muted(STREAM, last + patience, last + quiet):
                yield self._begin(STREAM, last, last + patience, False, step.shard)

    def state(self) -> Arrays:
        return {"wall": self._wall}

    def restore(self, arrays: Arrays) -> None:
        self._wall = arrays["wall"].copy()

    def _muted(self, slot: int, *times: float) -> bool:
        name = "*" if slot == STREAM else self._names[slot]
        return bool(self._mutes.covers(Labels.of([name] * len(times)), np.array(times)).all())

    def _begin(self, slot: int, last: float, time: float, backfill: bool, shard: int = 0) -> Alert:
        if slot == STREAM:
            summary = f"No entity has reported since {moment(last)}: check the collectors and the topic"
            return self._incidents.begin(
                slot, "silence", time, summary, shard, severity="critical", backfill=backfill
            )
        summary = f"{self._names[slot]} has not reported since {moment(last)}"
        return self._incidents.begin(
            slot, "silence", time, summary, severity=self._severity, backfill=backfill
        )

    def _end(self, slot: int, last: float, time: float, backfill: bool) -> Alert:
        time = max(time, self._incidents.open[slot, "silence"].since.timestamp())
        subject = "The stream" if slot == STREAM else self._names[slot]
        summary = f"{subject} is reporting again after {span(time - last)}"
        return self._incidents.follow(slot, "silence", "resolved", time, summary, backfill=backfill)
