"""`streamkm replay`, from the file to the scores file, beside the detector alone on the same rows."""

import io
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks.measure import Result, race
from streamkm import Detector
from streamkm.cli import main
from streamkm.simulate.fleet import Fleet

ENTITIES, METRICS, STEPS, BATCH = 100, 16, 5000, 32_768


def run() -> Iterator[Result]:
    fleet = Fleet(ENTITIES, METRICS)
    samples = fleet.advance(STEPS)
    entities, values = np.array(fleet.names)[samples.entity.codes], samples.value.reshape(-1, METRICS)
    metrics = dict(zip(fleet.metrics, values.T, strict=True))
    table = pa.table({"timestamp": samples.time.astype(np.int64), "entity": entities, **metrics})

    def detect() -> None:
        detector = Detector(fleet.metrics)
        for first in range(0, len(samples), BATCH):
            rows = slice(first, first + BATCH)
            detector.process(entities[rows], samples.time[rows], values[rows])

    with tempfile.TemporaryDirectory() as folder:
        files = {"CSV": Path(folder, "in.csv"), "Parquet": Path(folder, "in.parquet")}
        pyarrow.csv.write_csv(table, files["CSV"])
        pyarrow.parquet.write_table(table, files["Parquet"])
        alone, *times = race(detect, *(partial(_replay, path) for path in files.values()))
    for kind, seconds in zip(files, times, strict=True):
        work = f"replay of {kind}, {METRICS} metrics, with a scores file"
        yield Result(work, "rows/s", len(samples) / seconds, "Detector.process", len(samples) / alone, 0.5)


def _replay(path: Path) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as errors:
        if main(["replay", str(path), "--scores", str(path.with_name("scores.csv"))]):
            raise RuntimeError(errors.getvalue())
