"""How far each metric lies from its centroid, from its season and from its recent level."""

from streamkm.detector.layout import CHANGE, MODE, PLAIN, SEASON, Record
from streamkm.detector.season import seasonal
from streamkm.detector.tuning import KNEE, OUTER, YOUTH
from streamkm.jit import lean_kernel
from streamkm.simd import (
    LANES,
    Lanes,
    clip,
    fill,
    known,
    largest,
    least,
    load,
    most,
    store,
    total,
    where,
)

_FARTHEST = 1e12  # in spreads; its square is still a float32


@lean_kernel
def standard(block: Record, row: Record) -> Lanes:
    """The row in standard deviations from the mean."""
    return clip((load(row.value) - load(block.centre)) * load(block.weight[PLAIN]), _FARTHEST)


@lean_kernel
def crept(block: Record, trail: Record) -> Lanes:
    """A mask of the metrics that were mere noise, and have now clearly left their centre."""
    return (1 - load(block.wanders)) * (abs(load(trail.drift[SEASON])) > 2.2)


@lean_kernel
def compare(
    model: Record, block: Record, trail: Record, row: Record, cluster: int, hopped: bool, time: float
) -> None:
    """Fill in the row's residuals: as they are, for learning, and as they count, whitened."""
    value, centroid, calm = load(row.value), load(block.centroids[cluster]), load(trail.calm)
    usual, slack = seasonal(block, trail, row, time)
    # To return from an excursion is no change, and neither is a hop between modes.
    level = where(abs(value - calm) < abs(value - load(trail.level)), calm, load(trail.level))
    mode = clip((value - centroid) / load(block.spread[MODE]), _FARTHEST)
    season = clip((value - usual) / (slack * load(block.spread[SEASON])), _FARTHEST)
    change = clip((value - (centroid if hopped else level)) / load(block.spread[CHANGE]), _FARTHEST)
    leap = change if hopped else clip((value - calm) / load(block.spread[CHANGE]), _FARTHEST)
    store(row.residual[MODE], mode)
    store(row.residual[SEASON], season)
    store(row.residual[CHANGE], change)
    store(row.leap, where(known(leap), abs(leap) / load(block.tail[CHANGE]), 0))

    # Centroids divide even noise among them, but they do not reach out into its tails.
    noise = OUTER * load(block.spread[CHANGE]) / load(block.spread[MODE])
    mode = where(abs(standard(block, row)) > 2, mode / most(noise, 1), mode)
    # A young metric may be on its way through a day that the model has yet to see.
    young = most(2 * load(block.taught[MODE]) < min(YOUTH / model.step, model.memory), model.youth > 0)
    strayed = (value - calm) / load(block.spread[MODE])
    followed = young * load(block.wanders) * (abs(strayed) < abs(mode))
    mode, centroid = where(followed, strayed, mode), where(followed, calm, centroid)
    season = where(load(block.seasonal) * known(season) * (1 - young), season, mode)

    expected = where(abs(season) > abs(mode), usual, centroid)
    expected = where(load(row.leap) > 2 * most(most(abs(mode), abs(season)), KNEE), calm, expected)
    store(row.expected, where(crept(block, trail), load(block.centre), expected))
    change *= least(load(block.spread[CHANGE]) / load(block.swing), 1)
    _whiten(block, row, mode, season, where(known(change), change, 0))


@lean_kernel
def _whiten(block: Record, row: Record, mode: Lanes, season: Lanes, change: Lanes) -> None:
    """Take out what metrics usually do together, so that a broken relation stands out."""
    _keep(row, mode, season, change)
    mode = season = change = fill(0)
    for lane in range(LANES):
        column = load(block.whitening[lane])
        mode += column * row.white[MODE, lane]
        season += column * row.white[SEASON, lane]
        change += column * row.white[CHANGE, lane]
    if largest((1 - load(row.counted)) * load(block.varies)):
        for lane in range(2 * LANES):  # twice over: give each missing metric the residual that fits the rest
            if block.varies[lane % LANES] and not row.counted[lane % LANES]:
                column = load(block.whitening[lane % LANES])
                unit = column / total(column * column)
                mode -= unit * total(mode * column)
                season -= unit * total(season * column)
                change -= unit * total(change * column)
    _keep(row, mode, season, change)


@lean_kernel
def _keep(row: Record, mode: Lanes, season: Lanes, change: Lanes) -> None:
    store(row.white[MODE], where(load(row.counted), mode, 0))
    store(row.white[SEASON], where(load(row.counted), season, 0))
    store(row.white[CHANGE], where(load(row.counted), change, 0))
