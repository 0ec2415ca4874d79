"""Rows for a pipeline, and what it makes of them."""

import numpy as np

from streamkm.pipeline import Pipeline, PipelineSettings
from streamkm.records import Decoded, Feed, Step
from streamkm.rows import Labels, Samples, Series

START = 1767225600.0  # a Thursday, at midnight UTC
SERIES = [Series(name) for name in ("cpu", "disk_wait", "errors", "rps")]


def pipeline(**settings):
    return Pipeline(PipelineSettings(**settings))


def noise(entity, times, seed=0, faults=()):
    """Rows drawn from N(50, 2). In each range of `faults`, disk_wait is 20 deviations higher."""
    values = np.random.default_rng([seed, *entity.encode()]).normal(50, 2, (len(times), len(SERIES)))
    for fault in faults:
        values[fault, 1] += 40
    return Samples.dense(Labels.of([entity] * len(times)), np.array(times, float), SERIES, values)


def minutes(*bounds):
    return START + 60.0 * np.arange(*bounds)


def interleaved(*parts, arrival=None):
    """Join rows in time order, or in the order of their times of `arrival`."""
    rows = Samples.join(parts)
    return rows.take(np.argsort(rows.time if arrival is None else np.concatenate(arrival), kind="stable"))


def step(rows, now=None, drained=True):
    return Step([Feed("test/0", Decoded(rows), drained)], now)


def alerts(pipe, rows, cuts=()):
    pieces = np.split(np.arange(len(rows)), sorted(cuts))
    return [alert for piece in pieces for alert in pipe.advance(step(rows.take(piece))).alerts]


def timeline(events, kind=None):
    """Each event as (entity, kind, state, minute), less updates."""
    return [
        (alert.entity, alert.kind, alert.state, (alert.time.timestamp() - START) / 60)
        for alert in events
        if alert.state != "updated" and kind in (None, alert.kind)
    ]


def by_entity(events):
    return sorted(events, key=lambda alert: alert.entity)
