"""`streamkm run`: the daemon."""

import logging
import os
import time
from argparse import Namespace
from functools import partial
from threading import Event, Thread

from streamkm import runner
from streamkm.cli.serve import serving, stop_signal
from streamkm.config import load
from streamkm.formats.decoder import Decoder
from streamkm.kafka.gate import Gate
from streamkm.kafka.layout import Layout
from streamkm.kafka.transport import Kafka
from streamkm.pipeline import Pipeline
from streamkm.records import Vitals
from streamkm.registry import schemas

log = logging.getLogger(__name__)


def main(options: Namespace) -> None:
    config, vitals, stop = load(options), Vitals(beat=time.monotonic()), stop_signal()
    Thread(target=_enforce, args=(stop, config.delivery.shutdown_timeout), daemon=True).start()
    layout = Layout(config.kafka, config.input, config.output, config.delivery)
    registry = schemas(config.input)
    gate = Gate(config.input, Decoder(config.input, registry))
    transport = Kafka(layout, gate, partial(Pipeline, config, registry, time.thread_time), vitals)
    with serving(config, vitals) as observers:
        names = layout.names
        log.info("started", extra={"topics": names.inputs, "alerts": names.alerts, "group": names.group})
        runner.run(transport, observers, vitals, stop)
    log.info("stopped")


def _enforce(stop: Event, timeout: float) -> None:
    """Leaving at any moment is safe: the next owner reruns the journal."""
    stop.wait()
    time.sleep(timeout)
    log.error("stopping took longer than delivery.shutdown_timeout: leaving now, which loses nothing")
    os._exit(1)
