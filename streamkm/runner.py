"""The one loop, for Kafka, files and the demo."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from threading import Event
from typing import Protocol

from streamkm.errors import UnavailableError
from streamkm.pipeline import Pipeline
from streamkm.records import Outcome, Step, Vitals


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

    @property
    def pipelines(self) -> Mapping[int, Pipeline]:
        """The shards that this process works on now."""

    @property
    def unready(self) -> str:
        """Why the process is not ready; empty when it is."""

    def steps(self, stop: Event) -> Iterator[Step | None]:
        """Give the next step, or None now and then while there is none. Ends soon after `stop` is set."""

    def commit(self, outcome: Outcome) -> bool:
        """Deliver the latest step's output, and say whether that worked. If not, the shard is gone."""

    def postpone(self, error: UnavailableError) -> None:
        """The latest step could not be taken: offer its work again later, or raise."""


class Local:
    """One shard whose output goes to the observers alone. It stays attached, for them to read afterwards."""

    unready = ""

    def __init__(self, pipeline: Pipeline, steps: Iterable[Step]) -> None:
        self.pipelines = {0: pipeline}
        self._steps = steps

    def steps(self, stop: Event) -> Iterator[Step | None]:
        yield None
        yield from takewhile(lambda _: not stop.is_set(), self._steps)

    def commit(self, outcome: Outcome) -> bool:
        return True

    def postpone(self, error: UnavailableError) -> None:
        raise error


def run(transport: Transport, observers: Sequence[Observer], vitals: Vitals, stop: Event) -> None:
    """Take each step, commit its output, and only then tell the observers."""
    attached: Mapping[int, Pipeline] = {}
    for step in transport.steps(stop):
        attached = _follow(attached, transport.pipelines, observers)
        if step is not None:
            outcome = _advance(attached[step.shard], step, transport)
            if outcome and transport.commit(outcome):
                for observer in observers:
                    observer.observe(outcome)
        vitals.beat, vitals.unready = time.monotonic(), transport.unready


def _follow(
    old: Mapping[int, Pipeline], new: Mapping[int, Pipeline], observers: Sequence[Observer]
) -> Mapping[int, Pipeline]:
    for observer in observers:
        for shard, _ in old.items() - new.items():
            observer.detach(shard)
        for shard, pipeline in new.items() - old.items():
            observer.attach(shard, pipeline)
    return new


def _advance(pipeline: Pipeline, step: Step, transport: Transport) -> Outcome | None:
    started = time.perf_counter()
    try:
        return replace(pipeline.advance(step), seconds=time.perf_counter() - started)
    except UnavailableError as error:
        transport.postpone(error)
        return None
