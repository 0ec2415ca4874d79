"""What the long-running commands share: listeners and signals."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event

from streamkm.alertmanager import Alertmanager
from streamkm.config import Config
from streamkm.records import Vitals
from streamkm.runner import Observer
from streamkm.telemetry.observer import Telemetry


@contextmanager
def serving(config: Config, vitals: Vitals) -> Iterator[list[Observer]]:
    """Start the observers that the settings ask for."""
    with ExitStack() as stack:
        observers: list[Observer] = [
            stack.enter_context(Telemetry(config.telemetry, vitals)),
            stack.enter_context(Alertmanager(config.alertmanager, vitals)),
        ]
        yield observers


def stop_signal() -> Event:
    """An event that SIGTERM or SIGINT sets."""
    stop = Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stop.set())
    return stop
