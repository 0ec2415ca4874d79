"""What a benchmark reports, and how it times work."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median
from typing import NamedTuple


class Result(NamedTuple):
    """A row of the table. A time or a size has `lower_is_better`; with no peer, the target is in `unit`."""

    work: str
    unit: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None  # the least ratio to the peer, or a bound on `ours`
    lower_is_better: bool = False

    @property
    def ratio(self) -> float | None:
        """How many times better streamkm is."""
        if self.theirs is None:
            return None
        return self.theirs / self.ours if self.lower_is_better else self.ours / self.theirs

    @property
    def met(self) -> bool:
        if self.target is None:
            return True
        if self.ratio is not None:
            return self.ratio >= self.target
        return self.ours <= self.target if self.lower_is_better else self.ours >= self.target


def cpu_seconds(work: Callable[[], object]) -> float:
    """The CPU time of one call, over all threads of this process."""
    start = time.process_time()
    work()
    return time.process_time() - start


def race(*works: Callable[[], object], seconds: float = 1.0) -> list[float]:
    """The median CPU time of each call, once warm.

    The calls take turns, so that a noisy moment hits them alike: for three rounds, or for about `seconds`.
    """
    for work in works:
        work()
    rounds: list[list[float]] = []
    deadline = time.process_time() + seconds
    while len(rounds) < 3 or time.process_time() < deadline:
        rounds.append([cpu_seconds(work) for work in works])
    return [median(times) for times in zip(*rounds, strict=True)]


@contextmanager
def every_core() -> Iterator[int]:
    """Unpin this thread for a while, and give the number of cores."""
    pinned, cores = os.sched_getaffinity(0), os.sched_getaffinity(os.getppid())
    os.sched_setaffinity(0, cores)
    try:
        yield len(cores)
    finally:
        os.sched_setaffinity(0, pinned)


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
