"""How long each entity has gone unheard, by a stream time that no wrong clock can push.

Stream time is the time that passes for the entities as they report. Each row moves its entity's
position on by the time since its previous row, and the foremost position is now. A row can move now
by two steps at most, so a clock that jumps, a host that sends its backlog, a pause of the whole stream
and consumer lag all leave the other entities where they were.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamkm.arrays import Arrays, Codes, Floats, Ints, grown
from streamkm.jit import inline_kernel, kernel

_SETTLED = 10  # rows before an entity's silence means anything
_HOUR = 3600.0


def _record(*fields: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.float64) for name in fields])


_ENTITY = _record(
    "rows",
    "heard",  # event time of its latest row
    "step",  # its usual time between rows
    "spread",  # their mean deviation from that
    "position",  # stream time that its own rows account for
    "arrived",  # stream time at its latest row
)
_STREAM = _record(
    "now",
    "pace",  # the median step
    "lead",  # event time of the row that last moved `now`
    "latest",  # event time of the latest row
    "paused",  # event times on either side of the latest gap in the whole stream
    "resumed",
    "patience",  # how long a gap had to be, then
    "doubts",  # how many more entities must show that gap
)
_GAP = np.dtype([("row", np.int64), ("whole", np.bool_), *_record("last", "overdue", "end").descr])
_UNHEARD = np.array((0, np.nan, 0, 0, 0, 0), _ENTITY)

Records = NDArray[Any]


class Gap(NamedTuple):
    """A silence that a row has ended, in event time."""

    row: int
    whole: bool  # of the whole stream
    last: float  # the row before it
    overdue: float  # when it counted as silence
    end: float


class Clock:
    """`floor` is the shortest silence. An entity has gone for good after `lifetime` of silence."""

    def __init__(self, floor: float, lifetime: float) -> None:
        self._floor, self._lifetime = floor, lifetime
        self._entities: Records = np.empty(0, _ENTITY)
        self._stream: Records = np.zeros(1, _STREAM)

    @property
    def heard(self) -> Floats:
        return self._entities["heard"]

    @property
    def latest(self) -> float:
        return float(self._stream["latest"][0])

    def rows(self, slot: int) -> int:
        return int(self._entities["rows"][slot])

    def seen(self) -> Ints:
        """The slots that have had a row."""
        return np.flatnonzero(self._entities["rows"])

    def greet(self, slots: Codes, times: Floats, capacity: int) -> None:
        """Note samples, which may not become vectors for a while."""
        self._entities = grown(self._entities, capacity, _UNHEARD)
        _greet(self._entities, self._stream, slots, times)

    def advance(self, slots: Codes, times: Floats) -> tuple[int, list[Gap]]:
        """Take rows up to the first whose entity had gone for good. Return their count and the gaps ended."""
        gaps = np.empty(len(slots), _GAP)
        taken, found = _advance(self._entities, self._stream, slots, times, self._floor, self._lifetime, gaps)
        return taken, [Gap(*gap) for gap in gaps[:found].tolist()]

    def missing(self) -> tuple[Ints, Ints]:
        """The slots that are silent, and those that have gone for good."""
        standing = _standing(self._entities, self._stream, self._floor, self._lifetime)
        return np.flatnonzero(standing & 1), np.flatnonzero(standing & 2)

    def times(self, slots: Ints) -> tuple[Floats, Floats, Floats]:
        """By each entity's own clock: when it is overdue, when it has gone for good, and the present."""
        entities = self._entities[slots]
        heard, timeout = entities["heard"], _timeouts(entities, self._floor)
        elapsed = self._stream["now"] - entities["arrived"]
        return heard + timeout, heard + np.maximum(self._lifetime, 2 * timeout), heard + elapsed

    def patience(self) -> float:
        """How long the whole stream may be quiet: until the first of its entities is overdue."""
        return _patience(self._entities, self._stream[0]["now"], self._floor)[0]

    def resume(self, time: float) -> None:
        """The gap that ends at `time` is known already."""
        self._stream[["resumed", "doubts"]] = time, 0

    def strangers(self, time: float) -> Ints:
        """The slots that were heard only once, hours away from `time`."""
        return np.flatnonzero((self._entities["rows"] < 2) & (np.abs(self.heard - time) > 2 * _HOUR))

    def clear(self, slots: Ints) -> None:
        self._entities[slots] = _UNHEARD

    def state(self) -> Arrays:
        return {"entities": self._entities, "stream": self._stream}

    def restore(self, arrays: Arrays) -> None:
        self._entities, self._stream = arrays["entities"].copy(), arrays["stream"].copy()


@inline_kernel
def _timeout(entity: Any, floor: float) -> float:
    """Five steps for a punctual entity, and about eleven for one that reports at random."""
    return float(max(floor, 5 * entity["step"] + 8 * entity["spread"]))


@kernel
def _timeouts(entities: Records, floor: float) -> Floats:
    timeouts = np.empty(len(entities))
    for slot in range(len(entities)):
        timeouts[slot] = _timeout(entities[slot], floor)
    return timeouts


@kernel
def _greet(entities: Records, stream: Records, slots: Codes, times: Floats) -> None:
    for row in range(len(slots)):
        entity = entities[slots[row]]
        if entity["rows"] == 0:
            entity["heard"], entity["arrived"] = times[row], stream[0]["now"]


@kernel
def _standing(entities: Records, stream: Records, floor: float, lifetime: float) -> NDArray[np.uint8]:
    standing = np.zeros(len(entities), np.uint8)
    for slot in range(len(entities)):
        entity = entities[slot]
        elapsed, timeout = stream[0]["now"] - entity["arrived"], _timeout(entity, floor)
        if elapsed > timeout and not np.isnan(entity["heard"]):
            standing[slot] = (entity["rows"] >= _SETTLED) + 2 * (elapsed > max(lifetime, 2 * timeout))
    return standing


@kernel
def _patience(entities: Records, now: float, floor: float) -> tuple[float, int]:
    """The shortest timeout among the entities that are expected to report, and their number."""
    patience, expected = np.inf, 0
    for entity in entities:
        timeout = _timeout(entity, floor)
        if entity["rows"] >= _SETTLED and now - entity["arrived"] <= timeout:
            patience, expected = min(patience, timeout), expected + 1
    return patience, expected


@kernel
def _advance(
    entities: Records,
    streams: Records,
    slots: Codes,
    times: Floats,
    floor: float,
    lifetime: float,
    gaps: Records,
) -> tuple[int, int]:
    stream, found = streams[0], 0
    for row in range(len(slots)):
        entity, time = entities[slots[row]], times[row]
        elapsed, timeout = stream["now"] - entity["arrived"], _timeout(entity, floor)
        interval = time - entity["heard"]
        if entity["rows"] and elapsed > max(lifetime, 2 * timeout):
            return row, found
        settled, jumped = entity["rows"] >= _SETTLED, interval > max(timeout, elapsed + timeout / 2)
        if settled and elapsed > timeout:
            if 0 <= interval <= timeout:
                continue  # from before it was overdue, as are the buckets that were open when it stopped
            found = _note(gaps, found, row, False, entity["heard"], timeout, time)
        elif settled and jumped and _confirms_pause(entities, stream, entity, time, floor):
            found = _note(gaps, found, row, True, stream["paused"], stream["patience"], stream["resumed"])
        if entity["rows"] == 0:
            entity["position"] = stream["now"] + (min(0.0, time - stream["lead"]) if stream["lead"] else 0.0)
            entity["rows"] = 1
        elif interval > 0:
            _move(stream, entity, time, interval, elapsed)
            _learn_step(stream, entity, interval if entity["rows"] < 3 else min(interval, timeout))
        entity["heard"], entity["arrived"], stream["latest"] = time, stream["now"], time
    return len(slots), found


@inline_kernel
def _note(gaps: Records, found: int, row: int, whole: bool, last: float, timeout: float, end: float) -> int:
    gap = gaps[found]
    gap["row"], gap["whole"], gap["last"], gap["overdue"], gap["end"] = row, whole, last, last + timeout, end
    return found + 1


@kernel
def _confirms_pause(entities: Records, stream: Any, entity: Any, time: float, floor: float) -> bool:
    """Time has jumped for this entity. Once a second one agrees, the stream paused: no clock is wrong."""
    if abs(time - stream["resumed"]) > _timeout(entity, floor):
        stream["paused"] = stream["latest"] if entity["heard"] <= stream["latest"] < time else entity["heard"]
        stream["patience"], expected = _patience(entities, stream["now"], floor)
        stream["resumed"], stream["doubts"] = time, min(2, expected)
    stream["doubts"] -= 1
    return bool(stream["doubts"] == 0 and stream["resumed"] - stream["paused"] > stream["patience"])


@inline_kernel
def _move(stream: Any, entity: Any, time: float, interval: float, elapsed: float) -> None:
    now, position = stream["now"], entity["position"]
    if now - position > _HOUR and interval / 2 <= elapsed <= 2 * interval:
        position = now - interval  # far behind, yet not catching up: its clock differs
    furthest = min(max(now, position + 2 * entity["step"]), now + 2 * stream["pace"])
    entity["position"] = min(position + interval, furthest)
    if entity["position"] > now:
        stream["now"], stream["lead"] = entity["position"], time


@inline_kernel
def _learn_step(stream: Any, entity: Any, interval: float) -> None:
    rate = max(1 / entity["rows"], 1 / 16)
    entity["step"] += rate * (interval - entity["step"])
    entity["spread"] += rate * (abs(interval - entity["step"]) - entity["spread"])
    entity["rows"] += 1
    pace = stream["pace"] or entity["step"]
    stream["pace"] = min(max(entity["step"], pace * 0.98), pace / 0.98)
