"""From an entity's series to its metrics: leaving out, aggregating over tags, and histogram means."""

import numpy as np

from streamkm.arrays import Codes, Floats, Ints
from streamkm.assemble.catalog import OPERATIONS
from streamkm.assemble.lists import Records, U
from streamkm.jit import kernel

MEAN, SUM, MIN, MAX = range(len(OPERATIONS))


@kernel
def combine(
    start: Ints, codes: Codes, values: Floats, series: Codes, entries: Records, metrics: Records
) -> tuple[Ints, Codes, Floats, int]:
    """Give the rows' new `start`, codes and values, and the number of values left out.

    An inverted code stands for its series' rate.
    A missing value makes a sum missing, which would otherwise show a fall that did not happen.
    The `count` and `value` of `metrics` are working space; counts are zero before and after.
    """
    new_start, new_codes, new_values = np.zeros_like(start), np.empty_like(codes), np.empty_like(values)
    met = np.empty_like(codes)
    size = excluded = 0
    for row in range(len(start) - 1):
        distinct = 0
        for cell in range(start[row], start[row + 1]):
            code, value = codes[U(cell)], values[U(cell)]
            code = entries[U(series[U(code)])].metric if code >= 0 else entries[series[U(~code)]].rate
            if code < 0:
                excluded += 1
                continue
            metric = metrics[U(code)]
            if not metric.count:
                met[U(distinct)] = code
                distinct += 1
            if not metric.count or (metric.operation != SUM and np.isnan(metric.value)):
                metric.value, metric.count = value, 1
            elif metric.operation == SUM or not np.isnan(value):
                metric.count += 1
                if metric.operation == MIN:
                    metric.value = min(metric.value, value)
                elif metric.operation == MAX:
                    metric.value = max(metric.value, value)
                else:
                    metric.value += value

        for item in range(distinct):
            metric = metrics[U(met[U(item)])]
            if metric.operation == MEAN and metric.count > 1:
                metric.value /= metric.count
        for item in range(distinct):
            metric = metrics[U(met[U(item)])]
            value = metric.value
            if metric.divisor >= 0:
                value /= metrics[U(metric.divisor)].value if metrics[U(metric.divisor)].count else np.nan
            if metric.shown:
                new_codes[U(size)], new_values[U(size)] = (
                    met[U(item)],
                    value if np.isfinite(value) else np.nan,
                )
                size += 1
        for item in range(distinct):
            metrics[U(met[U(item)])].count = 0
        new_start[row + 1] = size
    return new_start, new_codes[:size], new_values[:size], excluded
