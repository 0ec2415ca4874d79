"""What a replay tells the person who ran it."""

import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

import numpy as np

from streamkm.alerts import Alert
from streamkm.files.findings import Findings, Tally
from streamkm.incidents.wording import span
from streamkm.records import Outcome

SHOWN_INCIDENTS = 100
SHOWN_NOTICES = 10
DAY = 86400


class Summary:
    def __init__(self) -> None:
        self.vectors = self.scored = self.anomalous = 0
        self.seconds = 0.0  # that the data covers, without gaps of more than a day
        self.opened = Counter[str]()  # incidents, by kind
        self.dropped = Counter[str]()
        self._first, self._last = np.inf, -np.inf
        self._entities: set[str] = set()
        self._roster: list[str] = []
        self._shown: dict[str, tuple[Alert, datetime | None]] = {}
        self._notices: list[str] = []

    def observe(self, outcome: Outcome) -> None:
        time, scores = outcome.vectors.time, outcome.scores
        self.vectors += len(time)
        self.scored += len(time) - int(np.count_nonzero(np.isnan(scores.score)))
        self.anomalous += int(np.count_nonzero(scores.anomalous))
        self.dropped += outcome.dropped
        self._notices += outcome.notices[: SHOWN_NOTICES - len(self._notices)]
        if len(time):
            reached = np.maximum.accumulate(np.append(self._last, time))
            gaps = np.diff(reached)
            self.seconds += float(gaps.sum(where=gaps <= DAY))
            self._first, self._last = min(self._first, time.min()), reached[-1]
        if (names := outcome.vectors.entity.values) != self._roster:
            self._roster = list(names)
            self._entities.update(filter(None, names))
        for alert in outcome.alerts:
            if alert.state == "opened":
                self.opened[alert.kind] += 1
                if len(self._shown) < SHOWN_INCIDENTS:
                    self._shown[alert.incident] = alert, None
            elif alert.state == "resolved" and alert.incident in self._shown:
                self._shown[alert.incident] = self._shown[alert.incident][0], alert.time

    def per_week(self, count: float) -> float:
        return count * 7 * DAY / max(self.seconds, 1)

    def incidents(self) -> Iterator[str]:
        for alert, end in self._shown.values():
            lasted = span((end - alert.time).total_seconds()) if end else "open"
            yield f"{alert.time:%Y-%m-%d %H:%M:%S}  {lasted:>8}  {alert.severity:8}  {alert.summary}"
        if hidden := self.opened.total() - len(self._shown):
            yield f"... and {hidden:,} more. --alerts FILE writes them all."
        if self._shown:
            yield ""

    def lines(self, findings: Findings) -> Iterator[str]:
        period = f", {_moment(self._first)} to {_moment(self._last)} UTC" if self.vectors else ""
        yield _line(
            "Vectors", f"{self.vectors:,} from {_count(len(self._entities), 'entity', 'entities')}{period}"
        )
        if self.scored:
            share = self.anomalous / self.scored
            yield _line(
                "Scored", f"{self.scored:,} after warm-up; {self.anomalous:,} anomalous ({share:.2%})"
            )
        else:
            yield _line("Scored", "none: no entity has enough rows to finish warming up")
        anomalies = self.opened["anomaly"]
        rate = f" ({self.per_week(anomalies):,.1f} a week)" if self.seconds else ""
        silences = _count(self.opened["silence"], "silence", "silences")
        yield _line("Incidents", f"{_count(anomalies, 'anomaly', 'anomalies')}{rate}, {silences}")
        yield from _tally("Rejected", findings.rejected.count, findings.rejected, "")
        yield from _tally("Missing", findings.missing, findings.unreadable, " of the values")
        if self.dropped:
            yield _line(
                "Left out",
                "values: " + ", ".join(f"{count:,} {why}" for why, count in self.dropped.most_common()),
            )
        yield from (_line("Note", note) for note in [*findings.notes, *self._lookalikes(), *self._notices])

    def _lookalikes(self) -> Iterator[str]:
        seen: dict[str, str] = {}
        for name in sorted(self._entities):
            other = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().strip(" ."), name)
            if other != name:
                yield f"{other!r} and {name!r} count as two entities. If they are one, spell them alike."
                return


def figure_lines(figures: Mapping[str, float]) -> Iterator[str]:
    yield ""
    for name, value in figures.items():
        yield f"{name:16}{value:>7,}" if isinstance(value, int) else f"{name:16}{value:7.3f}"


def _line(title: str, text: str) -> str:
    return f"{title:11}{text}"


def _tally(title: str, count: int, tally: Tally, unit: str) -> Iterator[str]:
    if count:
        yield _line(title, f"{count:,}{unit}")
        yield from (_line("", example) for example in tally.examples)


def _count(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"
