"""Start-up, growth with ten times the input, and the use of every core."""

import os
import subprocess
import sys
import timeit
from collections.abc import Callable, Iterator

from benchmarks.detector import cost
from benchmarks.kmeans import cloud
from benchmarks.measure import Result, every_core, race
from streamkm import KMeans

LINEAR = 15  # the most that ten times the input may cost, allowing for caches that it outgrows


def run() -> Iterator[Result]:
    seconds = _wall(
        lambda: subprocess.run([sys.executable, "-m", "streamkm", "--help"], capture_output=True, check=True)
    )
    yield Result("`streamkm --help`", "wall s", seconds, target=0.5, lower_is_better=True)

    for what, usual, tenfold in (
        ("10,000 entities over 1,000", cost(1000, 16, 10_000), cost(10_000, 16, 100_000)),
        ("1,280 metrics over 128", cost(100, 128, 1000), cost(100, 1280, 1000)),
    ):
        entities = 10 if "entities" in what else 1
        yield _growth(f"Detector time, {what}", entities * usual.rate / tenfold.rate)
        yield _growth(f"Detector memory, {what}", entities * tenfold.bytes_each / usual.bytes_each)

    points = cloud(500_000, 64, 256, "noise")
    model = KMeans(256, init=points[:256], max_iter=5, tol=0)
    small, large = race(lambda: model.fit(points[:50_000]), lambda: model.fit(points))
    yield _growth("`KMeans.fit` time, 500,000 rows over 50,000", large / small)

    alone = _wall(lambda: model.fit(points))
    del os.environ["OMP_NUM_THREADS"]
    with every_core() as cores:
        together = _wall(lambda: model.fit(points))
    work = f"`KMeans.fit`, 500,000 x 64, k 256, on {cores} cores"
    yield Result(work, "wall s", together, "itself on one core", alone, lower_is_better=True)


def _growth(work: str, factor: float) -> Result:
    return Result(work, "times", factor, target=LINEAR, lower_is_better=True)


def _wall(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))
