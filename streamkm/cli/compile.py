"""`streamkm compile`: fill the kernel cache, by taking a small fleet down each path."""

import time
from argparse import Namespace
from threading import Event

from streamkm import runner
from streamkm.formats.settings import Format, InputSettings
from streamkm.kafka.compression import Inflater
from streamkm.kafka.split import split
from streamkm.library import Detector
from streamkm.pipeline import Pipeline, PipelineSettings
from streamkm.records import Feed, Messages, Step, Vitals
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import CALM, Fleet
from streamkm.web.settings import StatusSettings
from streamkm.web.status import Status


def main(options: Namespace) -> None:
    started = time.monotonic()
    split(b"", 0, [], Inflater())
    for name in ("json", "influx", "otlp"):
        _rehearse(name)
    Detector(["x"]).process(["a", "a"], [60, 0], [[0], [0]])  # the second row is late
    print(f"The kernels are ready, after {time.monotonic() - started:.0f} s.")


def _rehearse(name: Format) -> None:
    """Two sources, a fault, a silence, a map, teaching, and a checkpoint that is restored."""
    settings = PipelineSettings(input=InputSettings(format=name))
    pipeline, fleet = Pipeline(settings), Fleet(entities=2)

    def step(entities: tuple[bytes, ...], steps: int) -> Step:
        messages = list(encode(fleet.advance(steps), name))
        shares = {entity: [payload for key, payload in messages if key == entity] for entity in entities}
        return Step(
            [Feed(str(key), Messages.of(share), drained=True) for key, share in shares.items()], fleet.time
        )

    steps = [step((b"web-1", b"api-1"), CALM + 50), step((b"web-1",), 20), Step(now=fleet.time + 60)]
    runner.run(runner.Local(pipeline, steps), [Status(StatusSettings())], Vitals(), Event())
    pipeline.models.view(0)
    pipeline.models.accept(
        0, 0, fleet.time, dict.fromkeys(pipeline.models.modes(0)[0].centre, 1e4), "compile"
    )
    Pipeline(settings).restore(pipeline.checkpoint("compile").take(1 << 30))
