"""Assembly and merging, written to be obvious. Samples are sorted first, so nothing here waits."""

from dataclasses import dataclass, field
from itertools import accumulate, groupby
from math import inf
from statistics import median, median_high

from streamkm.assemble.merge import JITTER, WITNESSES
from streamkm.rows import Kind
from tests.assemble.streams import Row


@dataclass
class Track:
    kind: Kind
    time: float = -inf
    last: float = 0.0
    gaps: list = field(default_factory=lambda: [0.0])
    pace: float = 0.0
    parts: list = field(default_factory=list)  # (amount, weight) for each sample of its last bucket

    def observe(self, time, value, opened, step):
        gap = time - self.time
        if self.time < opened:
            self.parts = []
        if self.kind == Kind.GAUGE:
            self.parts.append((value, 1))
        if gap < inf:
            usual = max(self.pace, step)
            if self.kind == Kind.DELTA:
                self.parts.append((value, usual if usual and gap > 1.5 * usual else gap))
            unbroken = not self.pace or gap < max(300, 8 * self.pace)
            if self.kind == Kind.COUNTER and value >= self.last and unbroken:
                self.parts.append((value - self.last, gap))
            pace = median([self.pace, self.gaps[-1], gap])
            self.pace = min(pace, self.pace or inf) if self.kind == Kind.DELTA else pace
            self.gaps.append(gap)
        self.time, self.last = time, value

    def alive(self, time):
        return not self.pace or time - self.time < 2.5 * self.pace

    def value(self):
        return sum(amount for amount, _ in self.parts) / sum(weight for _, weight in self.parts)


def _track(tracks, key):
    if not isinstance(key, str):
        return tracks.setdefault(key.name, Track(key.kind))
    return tracks.setdefault(key, Track(Kind.COUNTER if key.endswith("_total") else Kind.GAUGE))


def whole(rows):
    """One entity's vectors, from a clock that is never far off."""
    tracks, vectors, step, gap = {}, [], 0.0, 0.0
    for row in rows:
        if vectors and row.time < vectors[-1].time:
            continue
        if vectors and row.time > vectors[-1].time:
            step, gap = median([step, gap, row.time - vectors[-1].time]), row.time - vectors[-1].time
        values = {}
        for key, value in row.values.items():
            track = _track(tracks, key)
            if row.time > track.time:
                track.observe(row.time, value, row.time, step)
            if track.parts:
                values[getattr(key, "name", key)] = value if track.kind == Kind.GAUGE else track.value()
        vectors.append(Row(row.entity, row.time, values))
    return vectors


def buckets(rows, interval=0.0, carry=300.0):
    """One entity's vectors."""
    tracks, vectors, step, opened, latest = {}, [], interval, None, None

    def begins_next(track, time):
        if track.time < opened:
            return time >= opened + 0.9 * (step or 60)
        return time + max(time - track.time, track.pace) / 2 >= opened + (interval or min(step, 60))

    def close():
        values = {}
        for name, track in tracks.items():
            if track.kind == Kind.DELTA and not track.alive(opened):
                values[name] = 0.0
            elif track.alive(opened) and opened - track.time <= carry and track.parts:
                values[name] = track.value()
        vectors.append(Row(rows[0].entity, opened, values))

    for time, group in groupby(sorted(rows, key=lambda row: row.time), key=lambda row: row.time):
        values = {key: value for row in reversed(list(group)) for key, value in row.values.items()}
        if opened is not None:
            paced = [track for track in tracks.values() if track.pace and track.alive(opened)]
            complete = step and all(begins_next(track, track.time + track.pace) for track in paced)
            known = [tracks[name] for key in values if (name := getattr(key, "name", key)) in tracks]
            over = time >= opened + (step or 60) or (complete and time >= latest + 5)
            if over or any(begins_next(track, time) for track in known):
                close()
                opened, step = None, interval or _usual([track.pace for track in paced], step)
                for name, track in list(tracks.items()):
                    if vectors[-1].time - track.time > max(3600, 8 * track.pace):
                        del tracks[name]
        opened, latest = time if opened is None else opened, time
        for key, value in values.items():
            _track(tracks, key).observe(time, value, opened, step)
    close()
    return vectors


def _usual(paces, step):
    def rate(some):
        return sum(1 / pace for pace in some)

    faster = [pace for pace in paces if pace * 1.1 < step]
    slower = [pace for pace in paces if pace > step * 1.1]
    if rate(faster) > 0.499 * rate(paces):
        return _usual(paces, max(faster))
    return _usual(paces, min(slower)) if rate(slower) > 0.502 * rate(paces) else step


def merge_keys(rows):
    """The keys of one source's rows."""
    keys, clock = [], inf
    for index, row in enumerate(rows):
        upcoming = {}
        for later in rows[index:]:
            upcoming.setdefault(later.entity, later.time)
        witnesses = list(upcoming.values())[:WITNESSES]
        earlier = [time for time in [*witnesses, rows[-1].time] if time < row.time - JITTER]
        middle = median_high(witnesses)
        if earlier or not keys:
            clock = min(clock, middle) if keys else middle - 3600
        if len(witnesses) > 2 and sum(time < row.time - JITTER for time in witnesses) < 2:
            earlier = []
        keys.append(min([row.time, *(time for time in earlier if time >= clock - JITTER)]))
        clock = max(clock, keys[-1])
    return list(accumulate(keys, max))
