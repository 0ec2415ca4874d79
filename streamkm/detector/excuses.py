"""Deviations that do not count: by a rule of the user's, or as part of an accepted pattern."""

import numpy as np

from streamkm.detector.layout import CHANGE, REJECTED, Record, Records
from streamkm.jit import lean_kernel
from streamkm.simd import LANES, load, store


@lean_kernel
def excuse(
    model: Record, blocks: Records, rows: Records, excused: Records, rules: Records, pattern: int
) -> bool:
    """Copy the rows to `excused` with those metrics no longer counted, and tell whether there are any."""
    accepted = pattern >= 0 and model.standing[pattern] != REJECTED
    found = False
    for b in range(len(blocks)):
        block, row, copy = blocks[b], rows[b], excused[b]
        store(copy.value, load(row.value))
        store(copy.counted, load(row.counted))
        for lane in range(LANES):
            copy.cell[lane] = row.cell[lane]
            if not row.counted[lane]:
                continue
            rule, gain = rules[block.metric[lane]], block.gain[lane] or 1.0
            deviation = (row.value[lane] - row.expected[lane]) / gain
            least = rule.relative * abs(block.origin[lane] + row.expected[lane] / gain)
            slight = abs(deviation) < max(least, rule.rise if deviation > 0 else rule.fall)
            if slight or (accepted and not np.isnan(block.low[pattern, lane])):
                copy.counted[lane], found = 0, True
            if accepted and not np.isnan(block.low[pattern, lane]):
                row.residual[CHANGE, lane] = np.nan  # entering a pattern is no change to learn from
    return found
