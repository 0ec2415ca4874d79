"""Streams of samples as plain tuples, and ways to put them through an assembler."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise
from math import isnan
from typing import NamedTuple

import numpy as np

from streamkm.assemble.assembler import Assembler
from streamkm.assemble.settings import AssembleSettings
from streamkm.roster import Roster
from streamkm.rows import Kind, Labels, Rows, Series
from streamkm.snapshot import pack, unpack

START = 1767225600.0


class Row(NamedTuple):
    entity: str
    time: float  # since START
    values: dict  # by name or Series


def samples(rows):
    entity = Labels.of(row.entity for row in rows)
    metric = Labels.of(Series(key) if isinstance(key, str) else key for row in rows for key in row.values)
    return Rows(
        entity,
        entity,
        START + np.array([row.time for row in rows], float),
        np.zeros(len(rows), bool),
        np.cumsum([0, *(len(row.values) for row in rows)]),
        metric,
        np.array([value for row in rows for value in row.values.values()], float),
    )


def plain(batch):
    """Rows of samples or vectors, without their missing values."""
    return [
        Row(
            batch.entity[row],
            batch.time[row] - START,
            {
                batch.metric[cell]: batch.value[cell]
                for cell in range(*batch.start[row : row + 2])
                if not isnan(batch.value[cell])
            },
        )
        for row in range(len(batch))
    ]


def by_entity(rows):
    groups = defaultdict(list)
    for row in rows:
        groups[row.entity].append(row)
    return dict(groups)


class Bench:
    """An assembler, and all that has come out of it."""

    def __init__(self, whole=False, **settings):
        self.whole, self.roster = whole, Roster(1_000_000)
        self.settings = AssembleSettings(**settings)
        self.assembler = Assembler(self.settings, whole)
        self.vectors, self.dropped, self.notices = [], Counter(), []

    def feed(self, rows=(), now=None, drained=True, final=False):
        batch = rows if isinstance(rows, Rows) else samples(rows)
        entity = Labels(self.roster.admit(batch.entity), self.roster.names)
        self.last = self.assembler.assemble(replace(batch, entity=entity, model=entity), now, drained, final)
        self.vectors += plain(self.last.vectors)
        self.dropped += self.last.dropped
        self.notices += self.last.notices
        return self

    def restart(self, **settings):
        """Go on from stored state, which is loaded backwards so that series get other codes."""
        old, self.assembler = self.assembler, Assembler(self.settings.model_copy(update=settings), self.whole)
        self.assembler.restore(unpack(pack(old.state())))
        parts = np.array_split(self.roster.live()[::-1], 2)
        return [self.assembler.load(slots, unpack(pack(old.save(slots)))) for slots in parts]


def assembled(rows, whole=False, **settings):
    return Bench(whole, **settings).feed(rows, final=True)


def pieces(rows, random, most=12):
    cuts = np.sort(random.integers(0, len(rows) + 1, random.integers(most)))
    return [rows[start:stop] for start, stop in pairwise([0, *cuts, len(rows)])]


def collected(random, step, rounds=25, entities=3):
    """An untidy collector's output, in time order: jitter, phases, slower inputs, losses and resets."""
    rows = []
    for entity in range(entities):
        for source in range(random.integers(1, 5)):
            pace = step * random.choice([1, 1, 1, 3, 6])
            phase, jitter = step * random.choice([0, 0, 0.5, 0.97]), step * random.choice([0, 0.02, 0.2])
            names = [f"level{source}", f"work{source}_total", Series(f"events{source}", kind=Kind.DELTA)]
            total = 0.0
            for time in np.arange(0, rounds * step, pace):
                total += random.integers(100)
                if source and time == 12 * step:
                    total = 0.0
                values = [random.normal(), total, float(random.integers(9))]
                if random.random() > 0.1:
                    when = round((time + phase + jitter * random.random()) * 64) / 64
                    rows.append(Row(f"host-{entity}", when, dict(zip(names, values, strict=True))))
    return sorted(rows, key=lambda row: row.time)
