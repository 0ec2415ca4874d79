"""The scores file and the alerts file."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamkm.arrays import Floats
from streamkm.incidents.wording import printable
from streamkm.records import Outcome


class Writer:
    """Each file is compressed if its name says so."""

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
            self._cells = _spreadsheet_cells(pa.array(self._names, pa.string()))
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


def _spreadsheet_cells(texts: pa.Array) -> pa.Array:
    """CSV fields that no spreadsheet takes for a formula, and that stay on their line."""
    odd = pc.match_substring_regex(texts, r'^[\s\pZ]*[=+@-]|[",;\p{Cc}\x{2028}-\x{202e}\x{2066}-\x{2069}]')
    fields = [_field(printable(text)) for text in texts.filter(odd).to_pylist()]
    return pc.replace_with_mask(texts, odd, pa.array(fields, pa.string()))


def _field(text: str) -> str:
    # Where the list separator is a semicolon, a spreadsheet starts a cell after each, quoted or not.
    text = re.sub(r'(^|;)(?=[\s"]*[=+@-])(?!-\d+$)', r"\1'", text)
    return '"' + text.replace('"', '""') + '"'
