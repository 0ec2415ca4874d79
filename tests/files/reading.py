import math
import tempfile
from pathlib import Path

from streamkm.files.columns import Hints
from streamkm.files.findings import Findings
from streamkm.files.reading import recording
from streamkm.files.source import opened
from streamkm.formats.settings import InputSettings

T0 = 1767225600


def read(content, settings=None, **hints):
    """A file's rows as (time, entity, values), and the findings."""
    findings = Findings()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with (
            opened(str(path)) as source,
            recording(source, settings or InputSettings(), Hints(**hints)) as found,
        ):
            return [row for batch in found.samples(findings) for row in listed(batch)], findings


def listed(samples):
    def values(row):
        for cell in range(samples.start[row], samples.start[row + 1]):
            series = samples.metric[cell]
            if not math.isnan(samples.value[cell]):
                yield " ".join([series.name, *map("=".join, series.tags)]), float(samples.value[cell])

    return [(float(samples.time[row]), samples.entity[row], dict(values(row))) for row in range(len(samples))]
