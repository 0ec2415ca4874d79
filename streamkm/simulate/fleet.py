"""A fleet of servers with a daily rhythm and known faults."""

from typing import NamedTuple

import numpy as np

from streamkm.arrays import Floats
from streamkm.rows import Labels, Samples, Series

# A metric's value at rest, what a full load adds to it, and its noise.
_METRICS = {
    "cpu": (8.0, 55.0, 1.5),
    "rps": (60.0, 900.0, 14.0),
    "latency_ms": (38.0, 20.0, 1.6),
    "error_rate": (0.6, 0.4, 0.08),
    "disk_wait": (7.0, 6.0, 0.7),
    "memory": (41.0, 12.0, 0.4),
    "net_mbps": (14.0, 160.0, 3.0),
    "connections": (35.0, 260.0, 5.0),
}

# How far each fault moves each metric, in multiples of the metric's noise.
_FAULTS = {
    "slow-disk": {"disk_wait": 70, "latency_ms": 25},
    "error-storm": {"error_rate": 80, "latency_ms": 12},
    "runaway-process": {"cpu": 24},
    "memory-surge": {"memory": 60},
    "connection-pile-up": {"connections": 70, "latency_ms": 30},
}

_ROLES = ("web", "api", "db", "cache")
CALM = 400  # steps before the first fault


class Fault(NamedTuple):
    entity: str
    kind: str
    metrics: tuple[str, ...]  # the most affected first
    start: float
    end: float  # the time of its last row


class Fleet:
    """The same arguments give the same rows, however they are asked for.

    >>> fleet = Fleet(entities=2)
    >>> len(fleet.advance(500)), fleet.faults[0].entity
    (1000, 'web-1')
    """

    def __init__(
        self,
        entities: int = 20,
        metrics: int | None = None,
        step: float = 60.0,
        start: float = 1767225600.0,
        seed: int = 0,
    ) -> None:
        self.names = [f"{_ROLES[i % len(_ROLES)]}-{i // len(_ROLES) + 1}" for i in range(entities)]
        laps = [divmod(i, len(_METRICS)) for i in range(metrics or len(_METRICS))]
        self.metrics = [list(_METRICS)[i] + (f"_{lap + 1}" if lap else "") for lap, i in laps]
        self.step, self.start = step, start
        self.faults: list[Fault] = []  # those that have begun
        self._series = [Series(name) for name in self.metrics]
        self._rest, self._swing, self._noise = np.array([list(_METRICS.values())[i] for _, i in laps]).T
        self._random, self._luck = np.random.default_rng(seed).spawn(2)
        self._size = self._random.uniform(0.7, 1.1, entities)
        self._phase = self._random.uniform(-0.3, 0.3, entities)
        self._steps = 0

    @property
    def time(self) -> float:
        """When the next rows are due."""
        return self.start + self._steps * self.step

    def advance(self, steps: int) -> Samples:
        """Return a row for each entity at each of the next `steps` steps."""
        times = self.start + (self._steps + np.arange(steps)) * self.step
        self._steps += steps
        load = self._size * (1 - np.cos(times[:, None] * (2 * np.pi / 86400) + self._phase)) / 2
        deviation = self._random.standard_normal((*load.shape, len(self.metrics)))
        self._schedule()
        self._inject(times, deviation)
        values = np.abs(self._rest + self._swing * load[..., None] + self._noise * deviation).round(3)
        entity = Labels(np.tile(np.arange(len(self.names), dtype=np.int32), steps), self.names)
        return Samples.dense(
            entity, times.repeat(len(self.names)), self._series, values.reshape(-1, len(self.metrics))
        )

    def _schedule(self) -> None:
        """Faults take the entities in turn, and leave each at least 600 steps of peace."""
        apart = max(10, 600 // len(self.names))
        kinds = [kind for kind, moves in _FAULTS.items() if next(iter(moves)) in self.metrics]
        while (first := CALM + apart * len(self.faults)) < self._steps:
            entity = self.names[len(self.faults) % len(self.names)]
            kind = kinds[self._luck.integers(len(kinds))]
            metrics = tuple(name for name in _FAULTS[kind] if name in self.metrics)
            last = first + int(self._luck.integers(8, 20))
            self.faults.append(
                Fault(entity, kind, metrics, *(self.start + i * self.step for i in (first, last)))
            )

    def _inject(self, times: Floats, deviation: Floats) -> None:
        for number, fault in enumerate(self.faults):
            if fault.end >= times[0]:
                during = (fault.start <= times) & (times <= fault.end)
                for name in fault.metrics:
                    column = self.metrics.index(name)
                    deviation[during, number % len(self.names), column] += _FAULTS[fault.kind][name]
