"""Spreading independent rows over the cores that this process may use."""

import math
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

Spread = Callable[[Callable[[int, int], None], int], None]
"""Given a task and a count, calls `task(start, stop)` on ranges that cover the count, and waits for all."""

GRAIN = 1 << 24
"""The multiplications that repay waking a thread."""


@contextmanager
def spreading(work: int) -> Iterator[Spread]:
    """Threads for tasks of about `work` multiplications each. None outlives the block, so forking is safe."""
    threads = min(work // GRAIN, allowed_cores()) if work >= 2 * GRAIN else 1
    if threads == 1:
        yield lambda task, count: task(0, count)
        return

    def spread(task: Callable[[int, int], None], count: int) -> None:
        # Whichever thread is free takes the next piece, so one busy core does not hold up the others.
        pieces = min(work // GRAIN, 8 * threads)
        waiting = iter(range(pieces))

        def drain() -> None:
            for piece in waiting:
                task(count * piece // pieces, count * (piece + 1) // pieces)

        others = [pool.submit(drain) for _ in range(threads - 1)]
        drain()
        for other in others:
            other.result()

    with ThreadPoolExecutor(threads - 1) as pool:
        yield spread


def allowed_cores(root: Path = Path("/")) -> int:
    """The least of the CPU affinity, the cgroup's CPU limit and `OMP_NUM_THREADS`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(asked) if asked.isdecimal() else cores, *_quotas(root)))


def _quotas(root: Path) -> Iterator[int]:
    mount = root / "sys/fs/cgroup"
    limits = [[mount / "cpu/cpu.cfs_quota_us", mount / "cpu/cpu.cfs_period_us"]]  # cgroup v1
    with suppress(OSError):
        group = Path((root / "proc/self/cgroup").read_text().partition("0::/")[2].partition("\n")[0])
        limits += [[mount / folder / "cpu.max"] for folder in (group, *group.parents)]
    for files in limits:
        with suppress(OSError):
            quota, period = " ".join(file.read_text() for file in files).split()
            if quota.isdecimal():  # no limit is "max" or -1
                yield math.ceil(int(quota) / int(period))
