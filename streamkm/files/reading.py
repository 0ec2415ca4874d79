"""A recording of metrics as samples, whatever kind of file holds it."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamkm import registry
from streamkm.errors import UserError
from streamkm.files import messages
from streamkm.files.columns import Hints
from streamkm.files.delimited import Delimited
from streamkm.files.findings import Findings, Marks
from streamkm.files.parquet import Parquet
from streamkm.files.source import Source, spooled
from streamkm.files.tables import Table
from streamkm.formats.decoder import Decoder
from streamkm.formats.settings import InputSettings
from streamkm.formats.suggest import suggest
from streamkm.incidents.wording import printable
from streamkm.records import Messages
from streamkm.rows import Samples

PATIENCE = 10_000
"""How many may be rejected before the first that is not."""

_UNREADABLE = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive. Save or unpack it as CSV",
    (b"\xff\xfe", b"\xfe\xff"): "is UTF-16 text. Save it as UTF-8",
    (b"\x28\xb5\x2f\xfd", b"BZh9", b"\xfd7zXZ"): "is compressed, but not with gzip. Pipe it in unpacked",
}


class Recording(NamedTuple):
    name: str
    settings: InputSettings  # as they apply to this recording
    samples: Callable[[Findings], Iterator[Samples]]  # from the start, at each call
    progress: Callable[[], float]


class Tabled(NamedTuple):
    """The first rows of a CSV or Parquet file."""

    samples: Samples
    whole: bool
    entity_column: str | None


def sample(source: Source, settings: InputSettings) -> Messages | Tabled:
    """The first few megabytes of a file."""
    with _table(source, settings, Hints()) as table:
        if table:
            samples = next(_required(table.samples, Findings(), source.name))
            entity = table.names[table.columns.entity[0]] if table.columns.entity else None
            return Tabled(samples, table.columns.whole, entity)
    return next(_messages(source, settings)[1], Messages.of([]))


@contextmanager
def recording(source: Source, settings: InputSettings, hints: Hints) -> Iterator[Recording]:
    with _table(source, settings, hints) as table:
        if table:
            yield Recording(
                source.name,
                _as_json(settings, partial=not table.columns.whole, name=(), tags=()),
                lambda findings: _required(table.samples, findings, source.name),
                table.progress,
            )
            return
    if messages.is_container(source.head()):
        settings = _as_json(settings)
    if hints.label_column and settings.mapped and (settings.mapping.metrics or b'"metrics"' in source.head()):
        paths = *(settings.mapping.metrics or ["metrics.*"]), hints.label_column
        settings = settings.model_copy(
            update={"mapping": settings.mapping.model_copy(update={"metrics": paths})}
        )

    def batches() -> Iterator[tuple[str, Messages]]:
        unit, found = _messages(source, settings)
        return ((unit, batch) for batch in found)

    yield of_messages(source.name, batches, source.progress, settings, hints)


def of_messages(
    name: str,
    batches: Callable[[], Iterable[tuple[str, Messages]]],
    progress: Callable[[], float],
    settings: InputSettings,
    hints: Hints,
) -> Recording:
    """A recording of messages. Each batch comes with the words that go before a position in it."""
    decoder = Decoder(settings, registry.schemas(settings))

    def samples(findings: Findings) -> Iterator[Samples]:
        for unit, batch in batches():
            found, rejects, missing = decoder.decode(batch)
            examples = (f"{unit} {batch.position[each.message]}: {each.detail}" for each in rejects)
            if rejects and not len(found) and not findings.rejected.count:
                findings.advice = _advice(batch, settings)
            findings.rejected.add(len(rejects), examples)
            findings.missing += missing
            yield _unlabelled(found, hints.label_column, findings)

    return Recording(name, settings, lambda findings: _required(samples, findings, name), progress)


def _required(
    samples: Callable[[Findings], Iterator[Samples]], findings: Findings, name: str
) -> Iterator[Samples]:
    """The batches that hold rows. It is an error if there are none."""
    found = False
    for batch in samples(findings):
        if len(batch):
            found = True
            yield batch
        elif not found and findings.rejected.count > PATIENCE:
            break
    if not found:
        lines = [f"Nothing in {name} could be read.", *findings.rejected.examples, findings.advice]
        message = "\n  ".join(printable(line) for line in lines if line)
        raise UserError(message if findings.rejected.count else f"There are no metrics in {name}.")


def _advice(batch: Messages, settings: InputSettings) -> str:
    unsplit = Messages.of([batch.data[:-1].tobytes()])  # one binary message may have been taken for lines
    format = suggest(batch) or suggest(unsplit)
    if format and format != settings.format:
        return f"It is not {settings.format}, but looks like {format}: pass --format {format}."
    return f"It was read as {settings.format}. A CSV file needs a header row that names a timestamp column."


def _unlabelled(samples: Samples, label: str | None, findings: Findings) -> Samples:
    """Take a label that came among a message's metrics out of them."""
    names = {label, "label"}
    codes = [code for code, series in enumerate(samples.metric.values) if series.name in names]
    if not codes:
        return samples
    is_label = np.isin(samples.metric.codes, codes)
    if label:
        wanted = [code for code in codes if samples.metric.values[code].name == label]
        cells = np.flatnonzero(np.isin(samples.metric.codes, wanted))
        rows = samples.start.searchsorted(cells, "right") - 1
        findings.marks.append(Marks(samples.entity.take(rows), samples.time[rows], samples.value[cells]))
    elif not findings.notes:
        findings.notes.append("'label' is not used as a metric. --label-column measures against it.")
    kept = np.flatnonzero(~is_label)
    start = kept.searchsorted(samples.start)
    return replace(samples, start=start, metric=samples.metric.take(kept), value=samples.value[kept])


@contextmanager
def _table(source: Source, settings: InputSettings, hints: Hints) -> Iterator[Table | None]:
    head = source.head()
    for signatures, problem in _UNREADABLE.items():
        if head.startswith(signatures):
            raise UserError(f"{source.name} {problem}.")
    with ExitStack() as stack:
        sheet: Parquet | Delimited | None = None
        if head.startswith(b"PAR1"):
            if (stream := source.stream()) is not source.file:
                source = Source(source.name, stack.enter_context(spooled(stream)))
            sheet = Parquet(source)
        elif b"\0" not in head[:64] and not re.search(rb'\{\s*"[^"]+"\s*:', head[:256]):
            sheet = Delimited.find(source, hints.time_column)
        yield Table(sheet, settings, hints) if sheet else None


def _messages(source: Source, settings: InputSettings) -> tuple[str, Iterator[Messages]]:
    head, limit = source.head(), settings.limits.message_bytes
    if messages.is_container(head):
        return "record", messages.avro_records(source.stream())
    if messages.is_document(head):
        return "message", messages.documents(source.stream(), limit)
    if head.startswith(b"\0") or (settings.format == "otlp" and head.startswith(b"\n")):
        return "message", messages.frames(source.stream(), limit)
    return "line", messages.lines(source.stream(), limit)


def _as_json(settings: InputSettings, **mapping: object) -> InputSettings:
    return settings.model_copy(
        update={"format": "json", "mapping": settings.mapping.model_copy(update=mapping)}
    )
