"""Importing this loads the daemon's code and kernels, so that processes forked afterwards start at once."""

import streamkm.cli.run  # noqa: F401
from streamkm.config import Config
from streamkm.kafka.compression import Inflater
from streamkm.kafka.split import split
from streamkm.pipeline import Pipeline
from streamkm.records import Feed, Messages, Step
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet

split(b"", 0, [], Inflater())
_feeds = [
    Feed(
        str(seed),
        Messages.of([payload for _, payload in encode(Fleet(1, seed=seed).advance(450), "json")]),
        True,
    )
    for seed in range(2)
]
Pipeline(Config()).advance(Step(_feeds))
