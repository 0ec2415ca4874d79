"""The stages of one shard, in their order."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import inf
from operator import itemgetter
from threading import Lock

import numpy as np
from pydantic import Field

from streamkm.alerts import Alert
from streamkm.arrays import Codes, Stateful
from streamkm.assemble.assembler import Assembler
from streamkm.assemble.merge import Merger
from streamkm.assemble.settings import AssembleSettings
from streamkm.clock import Clock
from streamkm.detector.models import Models
from streamkm.detector.settings import DetectorSettings
from streamkm.formats.avro import Schemas
from streamkm.formats.decoder import Decoder
from streamkm.formats.settings import InputSettings
from streamkm.incidents.anomalies import Anomalies
from streamkm.incidents.book import Incidents
from streamkm.incidents.settings import EntitySettings, IncidentSettings, MuteWindow
from streamkm.incidents.silences import Silences
from streamkm.incidents.wording import span
from streamkm.mutes import Mutes
from streamkm.population import Population
from streamkm.records import DeadLetter, Decoded, Feed, Messages, Outcome, Scores, Step
from streamkm.rows import Labels, Vectors
from streamkm.settings import Section
from streamkm.snapshot import Archive, Part, inside, nested
from streamkm.teaching import Teacher


class PipelineSettings(Section):
    input: InputSettings = Field(default_factory=InputSettings)
    assemble: AssembleSettings = Field(default_factory=AssembleSettings)
    detector: DetectorSettings = Field(default_factory=DetectorSettings)
    entities: EntitySettings = Field(default_factory=EntitySettings)
    incidents: IncidentSettings = Field(default_factory=IncidentSettings)
    mutes: tuple[MuteWindow, ...] = Field((), description="Recurring windows with no alerts and no learning.")


class Pipeline:
    """Its outcome depends on its state and the step alone. To read it from another thread, hold `lock`."""

    def __init__(
        self,
        settings: PipelineSettings,
        schemas: Schemas | None = None,
        timer: Callable[[], float] | None = None,
    ) -> None:
        self.settings, self.lock = settings, Lock()
        self._decoder = Decoder(settings.input, schemas)
        self._merger = Merger()
        self._assembler = Assembler(settings.assemble, settings.input.whole)
        self.models = Models(settings.detector, timer)
        self.clock = Clock(settings.incidents.silence_after, settings.entities.retire_after or inf)
        model_by = settings.input.model_by
        self._population = Population(
            settings.entities.limit, model_by, self.clock, self._assembler, self.models
        )
        self.entities = self._population.entities
        self.incidents = Incidents(self.entities)
        self.mutes = Mutes(settings.mutes)
        self._anomalies = Anomalies(settings.incidents, self.incidents, self.models)
        # Entities that share a model are replicas, which come and go in the normal course of things.
        self._silences = Silences(
            self.entities, self.incidents, self.clock, self.mutes, "info" if model_by else "warning"
        )
        self._teacher = Teacher(
            self._population, self.models, self.incidents, self._anomalies, self.clock, self.mutes
        )
        self._stages: dict[str, Stateful] = {
            "merger": self._merger,
            "assembler": self._assembler,
            "clock": self.clock,
            "mutes": self.mutes,
            "incidents": self.incidents,
            "anomalies": self._anomalies,
            "silences": self._silences,
        }

    @property
    def model_of(self) -> Codes:
        return self._population.model_of

    def ahead(self) -> set[str]:
        """The sources to pause until the others have caught up."""
        return self._merger.ahead()

    def open_alerts(self) -> list[Alert]:
        """The latest event of each open incident."""
        return list(self.incidents.open.values())

    def advance(self, step: Step) -> Outcome:
        """Take one step. If this raises `UnavailableError`, nothing has changed."""
        decoded = [
            self._decoder.decode(f.data) if isinstance(f.data, Messages) else f.data for f in step.feeds
        ]
        feeds = list(zip(step.feeds, decoded, strict=True))
        arrivals = [
            (f.source, d.samples.backfilled() if f.backfill else d.samples, f.drained) for f, d in feeds
        ]
        with self.lock:
            alerts: list[Alert] = []
            replies = [self._teacher.obey(command, step.shard, alerts) for command in step.commands]
            merged = self._merger.merge(arrivals, step.final, step.now, self._lead(step))
            samples = self._population.admit(merged, lambda slot: (slot, "anomaly") in self.incidents.open)
            self._population.archive.touch("assembler", self._assembler.waiting())
            drained = step.drained and not len(self._merger)
            assembled = self._assembler.assemble(samples, step.now, drained, step.final)
            if self.settings.incidents.silence:
                alerts += self._silences.stream(step, assembled.vectors, drained)
            scores = self._judge(assembled.vectors, step.shard, alerts)
        lost = Counter(missing=sum(d.missing for d in decoded), entity_cap=len(merged) - len(samples))
        lost["metric_limit"], self.models.left_out = self.models.left_out, 0
        notices = list(assembled.notices)
        if lost["entity_cap"]:
            notices.append("entities.limit is reached, so the samples of new entities are dropped")
        return Outcome(
            step,
            assembled.vectors,
            scores,
            alerts,
            [letter for feed, data in feeds for letter in _dead_letters(feed, data)],
            replies,
            sum(len(f.data) if isinstance(f.data, Messages) else len(d.samples) for f, d in feeds),
            lost + assembled.dropped,
            notices,
        )

    def checkpoint(self, prefix: str) -> Archive:
        """Fix the state as of now. The archive hands it out in parts, while the pipeline goes on."""
        stages = {name: stage.state() for name, stage in self._stages.items()}
        self._population.archive.begin(prefix, nested({"population": self._population.state(), **stages}))
        return self._population.archive

    def restore(self, parts: Iterable[Part]) -> list[str]:
        """Fill a new pipeline from a checkpoint. Returns what a change of settings has reset."""
        head, notices = self._population.archive.restore(parts)
        notices += self._population.restore(inside(head, "population"))
        for name, stage in self._stages.items():
            stage.restore(inside(head, name))
        return notices

    def adopt(self, alerts: Sequence[Alert]) -> None:
        """Make these the open incidents, whatever the state says."""
        about = [alert for alert in alerts if not alert.whole_stream]
        self._population.enrol(
            Labels.of(a.entity for a in about), np.array([a.time.timestamp() for a in about])
        )
        self.incidents.replace(alerts)
        self._anomalies.align(len(self.entities.names))

    def _lead(self, step: Step) -> float:
        """How far one source may run ahead: if each entity keeps to one, too little to make a silence."""
        messages = [feed.data for feed in step.feeds if isinstance(feed.data, Messages) and len(feed.data)]
        if not (self.settings.input.whole and messages and all(batch.keyed.all() for batch in messages)):
            return 0.0
        patience = self.clock.patience()
        return 0.6 * (patience if patience < inf else self.settings.incidents.silence_after)

    def _judge(self, vectors: Vectors, shard: int, alerts: list[Alert]) -> Scores:
        """Score the vectors and add their events, pausing to retire an entity before it returns."""
        pieces: list[Scores] = []
        start = 0
        while not pieces or start < len(vectors):
            taken, gaps = self.clock.advance(vectors.entity.codes[start:], vectors.time[start:])
            piece = vectors if taken == len(vectors) else vectors.take(np.arange(start, start + taken))
            heeded = ~self.mutes.covers(piece.entity, piece.time)
            self._population.touch(piece.entity.codes, piece.model.codes)
            pieces.append(self.models.process(piece, heeded))
            events = list(self._silences.ended(piece, gaps, shard)) if self.settings.incidents.silence else []
            events += self._anomalies.follow(piece, pieces[-1], heeded)
            alerts += [alert for _, alert in sorted(events, key=itemgetter(0))]
            start += taken
            if len(vectors) and (self.settings.incidents.silence or self.settings.entities.retire_after):
                alerts += self._sweep(bool(vectors.backfill[max(start - 1, 0)]))
        return pieces[0] if len(pieces) == 1 else Scores(*map(np.concatenate, zip(*pieces, strict=True)))

    def _sweep(self, backfill: bool) -> Iterator[Alert]:
        silent, gone = self.clock.missing()
        if self.settings.incidents.silence:
            yield from self._silences.lasting(silent, backfill)
        if len(gone):
            reason = f"is retired, after {span(self.settings.entities.retire_after or 0)} of silence"
            yield from self.incidents.close(gone, self.clock.times(gone)[1].tolist(), reason, backfill)
            self._anomalies.clear(gone)
            self._population.retire(gone)


def _dead_letters(feed: Feed, decoded: Decoded) -> Iterator[DeadLetter]:
    """Data that arrives decoded has had its rejects reported by whoever read it."""
    if isinstance(messages := feed.data, Messages):
        for index, reason, detail in decoded.rejects:
            yield DeadLetter(feed.source, int(messages.position[index]), reason, detail, messages[index])
