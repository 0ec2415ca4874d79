"""`streamkm demo`: the daemon's loop on a simulated fleet."""

import logging
import time
from argparse import Namespace
from collections.abc import Iterator
from math import inf
from threading import Event

from streamkm import runner
from streamkm.cli.serve import serving, stop_signal
from streamkm.config import load
from streamkm.pipeline import Pipeline
from streamkm.records import Decoded, Feed, Outcome, Step, Vitals
from streamkm.simulate.fleet import CALM, Fleet
from streamkm.telemetry.observer import Telemetry
from streamkm.web.status import Status

_PAUSE = 0.1  # seconds between simulated minutes


def main(options: Namespace) -> None:
    config, vitals, stop = load(options), Vitals(), stop_signal()
    logging.disable(logging.INFO)  # the alerts are what there is to read
    fleet = Fleet(start=(time.time() // 86400 - 1) * 86400)  # from a midnight, so that every demo is alike
    with serving(config, vitals) as observers:
        _say(f"Watching {len(fleet.names)} simulated servers at {fleet.step / _PAUSE:.0f} times real speed.")
        for observer in observers:
            if isinstance(observer, Status):
                _say(f"Status page: http://{observer.address}/")
            elif isinstance(observer, Telemetry):
                _say(f"Metrics:     http://{observer.address}/metrics")
        _say("The first start compiles the kernels, which takes about half a minute. Ctrl-C stops.\n")
        steps = _steps(fleet, inf if options.duration is None else options.duration, stop)
        runner.run(
            runner.Local(Pipeline(config, timer=time.perf_counter), steps),
            [*observers, _Printer()],
            vitals,
            stop,
        )


def _steps(fleet: Fleet, duration: float, stop: Event) -> Iterator[Step]:
    """The calm hours at once, and then a minute at a time. The duration leaves out compiling."""
    yield Step([Feed("demo/0", Decoded(fleet.advance(CALM)), drained=True)])
    end = time.monotonic() + duration
    while time.monotonic() < end and not stop.wait(_PAUSE):
        yield Step([Feed("demo/0", Decoded(fleet.advance(1)), drained=True)])


class _Printer:
    def attach(self, shard: int, pipeline: Pipeline) -> None: ...

    def detach(self, shard: int) -> None: ...

    def observe(self, outcome: Outcome) -> None:
        for alert in outcome.alerts:
            severity = "" if alert.state == "resolved" else alert.severity
            _say(f"{alert.time:%a %H:%M}  {alert.state:8}  {severity:8}  {alert.summary}")


def _say(line: str) -> None:
    print(line, flush=True)
