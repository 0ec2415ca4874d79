"""The one loop, for Kafka, files and the demo."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from threading import Event
from typing import NamedTuple, Protocol

from streamkm.errors import UnavailableError
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome, Step, Vitals


class Gained(NamedTuple):
    shard: int
    pipeline: Pipeline


class Lost(NamedTuple):
    shard: int


class Observer(Protocol):
    """Hears what the loop has done, on the loop's thread: so it must be quick, and never block."""

    def attach(self, shard: int, pipeline: Pipeline) -> None:
        """The shard is restored, and this process works on it from now on."""

    def detach(self, shard: int) -> None:
        """The shard has gone to another process, or is about to be restored anew."""

    def observe(self, outcome: Outcome) -> None:
        """The outcome's alerts are committed. A journal that is rerun is not observed."""


class Transport(Protocol):
    """Where steps come from, and where their output goes."""

    def events(self, stop: Event) -> Iterator[Gained | Step | Lost]:
        """Give each shard's steps, between its gain and its loss. May block; ends after `stop` is set."""

    def commit(self, outcome: Outcome) -> bool:
        """Deliver the latest step's output, and say whether that worked. If not, the shard is lost."""

    def postpone(self, step: Step, error: UnavailableError) -> None:
        """The latest step could not be taken: offer it again later, or raise."""


@dataclass(frozen=True)
class Local:
    """One shard whose output goes to the observers alone. It stays attached, for them to read afterwards."""

    pipeline: Pipeline
    steps: Iterable[Step]

    def events(self, stop: Event) -> Iterator[Gained | Step]:
        yield Gained(0, self.pipeline)
        for step in self.steps:
            if stop.is_set():
                return
            yield step

    def commit(self, outcome: Outcome) -> bool:
        return True

    def postpone(self, step: Step, error: UnavailableError) -> None:
        raise error


def run(transport: Transport, observers: Sequence[Observer], vitals: Vitals, stop: Event) -> None:
    """Take each step, commit its output, and only then tell the observers."""
    pipelines: dict[int, Pipeline] = {}
    for event in transport.events(stop):
        match event:
            case Gained(shard, pipeline):
                pipelines[shard] = pipeline
                for observer in observers:
                    observer.attach(shard, pipeline)
                vitals.unready = ""
            case Lost(shard):
                del pipelines[shard]
                for observer in observers:
                    observer.detach(shard)
            case Step():
                outcome = _advance(pipelines[event.shard], event, transport)
                if outcome and transport.commit(outcome):
                    for observer in observers:
                        observer.observe(outcome)
        vitals.beat = time.monotonic()


def _advance(pipeline: Pipeline, step: Step, transport: Transport) -> Outcome | None:
    started = time.perf_counter()
    try:
        return replace(pipeline.advance(step), seconds=time.perf_counter() - started)
    except UnavailableError as error:
        transport.postpone(step, error)
        return None
