"""What each metric does at this hour: on most days, and a week ago."""

from streamkm.detector.layout import DAY_HOURS, SEASON, WEEK_HOURS, Record
from streamkm.detector.tuning import HOUR, JITTER, PROFILE_RATE, WINSOR
from streamkm.jit import lean_kernel
from streamkm.simd import Lanes, clip, known, load, most, root, store, total, where

_DAILY, _WEEKLY = range(2)


@lean_kernel
def daily(block: Record, time: float) -> Lanes:
    hour = int(time / HOUR)
    return _between(load(block.day[hour % DAY_HOURS]), load(block.day[(hour + 1) % DAY_HOURS]), time)


@lean_kernel
def seasonal(block: Record, trail: Record, row: Record, time: float) -> tuple[Lanes, Lanes]:
    """What the season expects, and how much more than its spread a row may miss that by.

    It expects the daily profile, at the entity's recent offset from it, unless the bare profile or last week
    fits far better. Where the profile is steep, a day that runs a little late is no anomaly.
    """
    hour, value, spread = int(time / HOUR), load(row.value), load(block.spread[SEASON])
    day, ahead = (
        daily(block, time),
        load(block.day[(hour + 1) % DAY_HOURS]) - load(block.day[hour % DAY_HOURS]),
    )
    before, after = load(block.week[hour % WEEK_HOURS]), load(block.week[(hour + 1) % WEEK_HOURS])
    week = where(known(before + after), _between(before, after, time), day)
    floating = day + load(trail.offset)
    by_day, by_week = _misfit(block, row, day), _misfit(block, row, week)
    bare = week if 2 * by_week < by_day else day
    store(row.misfits[0], abs(value - bare) / spread)
    store(row.misfits[1], abs(value - floating) / spread)
    floating = where(load(block.floats), floating, day)
    if 2 * min(by_day, by_week) < _misfit(block, row, floating):
        floating = day if by_day < by_week else week
    slope = JITTER * clip(most(abs(after - before), most(abs(ahead), 0)) / spread, 1e9)
    return floating, root(1 + slope * slope)


@lean_kernel
def _between(before: Lanes, after: Lanes, time: float) -> Lanes:
    late = time / HOUR - int(time / HOUR)
    return where(known(before + after), before + late * (after - before), where(known(before), before, after))


@lean_kernel
def _misfit(block: Record, row: Record, expected: Lanes) -> float:
    gap = abs(load(row.value) - expected) / load(block.spread[SEASON])
    return float(total(where(load(row.counted) * known(gap), gap, 0)))


@lean_kernel
def note(block: Record, row: Record, time: float, ordinary: bool) -> None:
    """Share a row between the hours either side. The week takes excursions too: they may be weekends."""
    late, counted = time / HOUR - int(time / HOUR), load(row.counted)
    value = where(counted, load(row.value), 0)
    for profile in range(_DAILY if ordinary else _WEEKLY, 2):
        for side, share in enumerate((1 - late, late)):
            store(block.sums[profile, side], load(block.sums[profile, side]) + share * value)
            store(block.masses[profile, side], load(block.masses[profile, side]) + share * counted)


@lean_kernel
def close(block: Record, hour: int) -> None:
    """Enter an hour in the profiles once it is over, so that no row is compared with its own neighbours."""
    day, week = block.day[hour % DAY_HOURS], block.week[hour % WEEK_HOURS]
    mean = load(block.sums[_DAILY, 0]) / load(block.masses[_DAILY, 0])
    moved = load(day) + PROFILE_RATE * clip(mean - load(day), WINSOR * load(block.spread[SEASON]))
    store(day, where(known(moved), moved, where(known(mean), mean, load(day))))
    store(week, load(block.sums[_WEEKLY, 0]) / load(block.masses[_WEEKLY, 0]))
    for profile in (_DAILY, _WEEKLY):
        for held in (block.sums, block.masses):
            store(held[profile, 0], load(held[profile, 1]))
            store(held[profile, 1], 0)
