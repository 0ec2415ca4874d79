"""Made-up metric streams, and what the detector makes of them."""

import numpy as np

from streamkm import Detector
from streamkm.rows import Labels, Rows

START = 1767225600.0  # a Thursday, at midnight UTC
HOUR, DAY = 3600, 86400
SD = 2.0


def baseline(seed, rows=5000, metrics=4):
    return np.random.default_rng(seed).normal(50, SD, (rows, metrics))


def clock(rows, step=60):
    return START + step * np.arange(rows, dtype=float)


def rhythm(seed, days, step, weekend=1.0, phase=0.0):
    """Four metrics that follow one load, which peaks at noon and is `weekend` times as high at weekends."""
    time = clock(int(days * DAY / step), step)
    load = 0.5 - 0.5 * np.cos(2 * np.pi * (time / DAY + phase))
    load *= np.where((time // DAY + 3) % 7 >= 5, weekend, 1)
    return baseline(seed, len(time)) + load[:, None] * [60, 100, 30, 0]


def names(count):
    return [f"m{metric}" for metric in range(count)]


def detect(values, step=60, **settings):
    detector = Detector(names(values.shape[1]), **settings)
    return detector.process(["host"] * len(values), clock(len(values), step), values)


def events(result, step=60, kind="anomaly", state="opened"):
    """The rows at which such alerts were raised."""
    alerts = [alert for alert in result.alerts if (alert.kind, alert.state) == (kind, state)]
    return [round((alert.time.timestamp() - START) / step) for alert in alerts]


def new_normals(result, step=60):
    return events(result, step, "new_normal", "resolved")


def vectors(values, first=0, step=60, metrics=None, entity=0):
    """One entity's rows, as `Models` takes them."""
    labels = Labels(np.full(len(values), entity, np.int32), [f"host-{slot}" for slot in range(entity + 1)])
    time = clock(first + len(values), step)[first:]
    return Rows.dense(labels, time, metrics or names(values.shape[1]), np.ascontiguousarray(values, float))
