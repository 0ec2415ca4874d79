"""Which format some messages are in."""

from contextlib import suppress

from streamkm.formats.avro import header
from streamkm.formats.parsers import parser
from streamkm.formats.points import RefusalError
from streamkm.formats.settings import Format, InputSettings
from streamkm.records import Messages

_TRIED = 32
# `json` is the least choosy, so it comes last and loses ties.
_FORMATS: tuple[Format, ...] = (
    "otlp-json",
    "telegraf-json",
    "prometheus-json",
    "influx",
    "otlp",
    "avro",
    "json",
)


def suggest(messages: Messages) -> Format | None:
    """The format that reads the most of these messages with its default settings, if any reads one."""
    step = len(messages) // _TRIED + 1
    payloads = [messages[index] for index in range(0, len(messages), step)]
    counts = {format: _readable(payloads, format) for format in _FORMATS}
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] else None


def _readable(payloads: list[bytes], format: Format) -> int:
    # Without the registry, Avro is known only by its header.
    read = header if format == "avro" else parser(InputSettings(format=format), None).rows
    count = 0
    for payload in payloads:
        with suppress(RefusalError):
            count += bool(read(payload))
    return count
