"""`streamkm simulate`: the demo's fleet, as messages."""

import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from threading import Event

from streamkm.cli.serve import stop_signal
from streamkm.config import load
from streamkm.errors import UserError
from streamkm.files.messages import framed
from streamkm.kafka import clients, produce
from streamkm.rows import Samples
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet

_CHUNK = 10_000  # rows that are made at a time


def main(options: Namespace) -> None:
    config, stop = load(options), stop_signal()
    if options.step < 1:
        raise UserError("--step must be at least 1s")
    steps = int(options.history // options.step)
    start = (time.time() // options.step - steps) * options.step
    fleet = Fleet(options.entities, options.metrics, options.step, start, options.seed)
    batches = _batches(fleet, steps, options.live, stop)
    messages = (message for samples in batches for message in encode(samples, config.input.format))
    if options.file:
        with nullcontext(sys.stdout.buffer) if options.file == "-" else Path(options.file).open("wb") as file:
            file.writelines(framed(payload, config.input.format) for _, payload in messages)
    elif clients.wait(config.kafka, stop):
        produce.send(config.kafka, config.input.topics[0], messages)
    print(f"Wrote {options.entities} servers' metrics, with {len(fleet.faults)} faults.", file=sys.stderr)


def _batches(fleet: Fleet, steps: int, live: bool, stop: Event) -> Iterator[Samples]:
    chunk = max(1, _CHUNK // len(fleet.names))
    for done in range(0, steps, chunk):
        if stop.is_set():
            return
        yield fleet.advance(min(chunk, steps - done))
    while live and not stop.wait(fleet.time - time.time()):
        yield fleet.advance(1)
