"""One benchmark's results, as rows of a Markdown table."""

import os
from importlib import import_module

from benchmarks.measure import Result

HEADER = (
    "| Work | Unit | streamkm | Peer | Its figure | Times better | Target |\n|---|---|--:|---|--:|--:|---|"
)


def report(name: str) -> None:
    """Pin this process to one core, run a benchmark, and print each result as it comes."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for result in import_module(f"benchmarks.{name}").run():
        ours, theirs, ratio = map(_figure, (result.ours, result.theirs, result.ratio))
        cells = result.work, result.unit, ours, result.peer, theirs, ratio, _target(result)
        print(f"| {' | '.join(cells)} |", flush=True)


def _figure(value: float | None) -> str:
    """To three significant digits."""
    return "" if value is None else f"{float(f'{value:.3g}'):,.10g}"


def _target(result: Result) -> str:
    if result.target is None:
        return ""
    bound = "at most" if result.lower_is_better else "at least"
    goal = f"{bound} {_figure(result.target)}" if result.theirs is None else f"{_figure(result.target)}x"
    return f"{goal}: {'met' if result.met else '**missed**'}"
