"""The files that a replay writes."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamkm.arrays import Floats
from streamkm.errors import UserError
from streamkm.files.text import spreadsheet_cells
from streamkm.records import Outcome

STDOUT = "-", "/dev/stdout"


def refuse_clashes(inputs: Sequence[str], outputs: Mapping[str, str]) -> None:
    """Check that each output, given by its flag, is a file of its own."""
    taken = {_identity(name, 0): "an input" for name in inputs}
    for flag, name in outputs.items():
        identity = _identity(name, 1)
        if identity in taken and name != os.devnull:
            raise UserError(f"{flag} {name} would overwrite {taken[identity]}: choose another name.")
        taken[identity] = f"the output of {flag}"


def _identity(name: str, descriptor: int) -> object:
    try:
        status = os.fstat(descriptor) if name == "-" else Path(name).stat()
    except OSError:
        return os.path.realpath(name)
    return status.st_dev, status.st_ino


@contextmanager
def replacing(name: str) -> Iterator[Path]:
    """Give a path to write to, whose content goes to `name` only if the block succeeds."""
    target = Path(name)
    is_stream = name in STDOUT or (target.exists() and not target.is_file())
    if target.is_dir():
        raise UserError(f"Cannot write {name}: it is a folder. Name a file in it.")
    if target.exists() and not os.access(target, os.W_OK):
        raise UserError(f"Cannot write {name}: it is read-only.")
    try:
        folder = tempfile.TemporaryDirectory(
            prefix=".streamkm-", dir=None if is_stream else target.resolve().parent
        )
    except OSError as error:
        raise UserError(f"Cannot write {name}: {error.strerror}.") from error
    with folder:
        draft = Path(folder.name, target.name)
        yield draft
        if is_stream:
            with (
                draft.open("rb") as content,
                Path("/dev/stdout" if name == "-" else name).open("ab") as stream,
            ):
                shutil.copyfileobj(content, stream)
        else:
            if target.exists():
                shutil.copymode(target, draft)
            shutil.move(draft, target.resolve())


class Writer:
    """Writes the scores file and the alerts file, compressed if their names say so."""

    def __init__(self, scores: Path | None, alerts: Path | None) -> None:
        self._scores = pa.output_stream(scores) if scores else None
        self._alerts = pa.output_stream(alerts) if alerts else None
        self._names: list[str] = []
        self._cells = pa.array([], pa.string())
        if self._scores:
            self._scores.write(b"timestamp,entity,score,threshold,anomalous\n")

    def observe(self, outcome: Outcome) -> None:
        if self._alerts:
            self._alerts.write(b"".join(alert.encode() + b"\n" for alert in outcome.alerts))
        if self._scores and len(outcome.vectors):
            self._scores.write(self._lines(outcome))

    def close(self) -> None:
        for stream in filter(None, [self._scores, self._alerts]):
            stream.close()

    def _lines(self, outcome: Outcome) -> pa.Buffer:
        entity, scores = outcome.vectors.entity, outcome.scores
        if entity.values != self._names:
            self._names = list(entity.values)
            self._cells = spreadsheet_cells(pa.array(self._names, pa.string()))
        lines = pc.binary_join_element_wise(
            _rfc3339(outcome.vectors.time),
            self._cells.take(entity.codes),
            *(pa.array(x, mask=~np.isfinite(x)).cast(pa.string()) for x in (scores.score, scores.threshold)),
            pa.array(["0\n", "1\n"]).take(scores.anomalous.view(np.uint8)),
            ",",
            null_handling="replace",
        )
        return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]


def _rfc3339(times: Floats) -> pa.Array:
    changes = np.diff(times, prepend=np.nan) != 0
    moments = pa.array(np.round(times[changes] * 1e6).astype(np.int64), pa.timestamp("us")).cast(pa.string())
    moments = pc.ascii_rtrim(pc.ascii_rtrim(moments, "0"), ".")
    moments = pc.binary_join_element_wise(pc.binary_replace_slice(moments, 10, 11, "T"), "Z", "")
    return moments.take(changes.cumsum() - 1)
