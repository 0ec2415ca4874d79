"""What the long-running commands share: listeners and signals."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event, Thread

from streamkm.alertmanager import Alertmanager
from streamkm.config import Config
from streamkm.records import Vitals
from streamkm.runner import Observer
from streamkm.telemetry.observer import Telemetry
from streamkm.web.status import Status


@contextmanager
def serving(config: Config, vitals: Vitals) -> Iterator[list[Observer]]:
    """Start the observers that the settings ask for."""
    with ExitStack() as stack:
        observers: list[Observer] = [
            stack.enter_context(Telemetry(config.telemetry, vitals)),
            stack.enter_context(Alertmanager(config.alertmanager, vitals)),
        ]
        if config.status.enabled:
            observers.append(stack.enter_context(Status(config.status)))
        yield observers


def stop_signal() -> Event:
    """An event that SIGTERM or SIGINT sets."""
    stop = Event()
    for number in signal.SIGTERM, signal.SIGINT:
        # On another thread, since the interrupted one may hold the event's lock.
        signal.signal(number, lambda *_: Thread(target=stop.set).start())
    return stop
