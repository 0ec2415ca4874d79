"""How messages lie in a file."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import fastavro
import msgspec
import numpy as np

from streamkm.errors import UserError
from streamkm.records import Messages

BLOCK_BYTES = 1 << 22
BINARY_FORMATS = "otlp", "avro"
_BOM = b"\xef\xbb\xbf"
_BETWEEN = re.compile(r"[\s,\[\]]*")


def framed(payload: bytes, format: str) -> bytes:
    """A message as it is written to a file."""
    if format in BINARY_FORMATS:
        return len(payload).to_bytes(4, "big") + payload
    return payload.rstrip(b"\n") + b"\n"


def is_container(head: bytes) -> bool:
    """Whether this begins an Avro container file."""
    return head.startswith(b"Obj\x01")


def is_document(head: bytes) -> bool:
    """Whether this begins an array of JSON messages, or indented ones."""
    return bool(re.match(rb"\s*(\[\s*\{|\{\s*[\r\n]\s*\")", head.removeprefix(_BOM)))


def lines(stream: BinaryIO, limit: int) -> Iterator[Messages]:
    """A message a line, blank lines left out. Of a line past `limit`, enough is kept to refuse it."""
    first = 1
    text = stream.read(BLOCK_BYTES).removeprefix(_BOM)
    ending = b"\r" if b"\r" in text[:-1] and b"\n" not in text else b"\n"
    while text:
        more = stream.read(BLOCK_BYTES)
        text += b"" if more else ending
        data = np.frombuffer(text, np.uint8)
        breaks = np.flatnonzero(data == ord(ending))
        start = np.append(0, breaks + 1)
        end = breaks - ((data[breaks - 1] == ord("\r")) & (breaks > start[:-1]))
        kept = end > start[:-1]
        for line in np.flatnonzero(kept & (data[start[:-1]] <= ord(" "))):
            kept[line] = not text[start[line] : end[line]].isspace()
        if len(rows := np.flatnonzero(kept)):
            yield Messages(data, start[rows], end[rows], first + rows, np.full(len(rows), np.nan), kept[rows])
        first += len(breaks)
        text = text[start[-1] :][: limit + 2] + more


def documents(stream: BinaryIO, limit: int) -> Iterator[Messages]:
    """JSON values one after another, or in arrays, however they are spread over lines."""
    return _batches(_documents(stream, limit))


def frames(stream: BinaryIO, limit: int) -> Iterator[Messages]:
    """Binary messages, each after its length; or one OTLP message, known by its first byte."""
    return _batches(_frames(stream, limit))


def avro_records(stream: BinaryIO) -> Iterator[Messages]:
    """The records of an Avro container file, as JSON."""
    try:
        yield from _batches(map(msgspec.json.encode, fastavro.reader(stream)))
    except Exception as error:  # fastavro reports damage by whichever error it runs into
        raise UserError(f"The Avro container file cannot be read: {error!r}") from error


def _documents(stream: BinaryIO, limit: int) -> Iterator[bytes]:
    reader = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
    decode = json.JSONDecoder().raw_decode
    text, at, line = "", 0, 1
    try:
        while True:
            at = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
            try:
                start, (_, at) = at, decode(text, at)
            except (ValueError, RecursionError) as error:
                more = reader.read(BLOCK_BYTES) if len(text) - at <= limit else ""
                line += text.count("\n", 0, at)
                text, at = text[at:] + more, 0
                if text and not more:
                    raise UserError(
                        f"The JSON that starts on line {line} is invalid or too large."
                    ) from error
                if not text:
                    return
            else:
                yield text[start:at].encode(errors="surrogateescape")
    finally:
        if not stream.closed:
            reader.detach()


def _frames(stream: BinaryIO, limit: int) -> Iterator[bytes]:
    while prefix := stream.read(4):
        size = int.from_bytes(prefix, "big")
        if size <= limit:
            yield stream.read(size)
        elif prefix.startswith(b"\n") and stream.tell() == 4:
            yield prefix + stream.read(limit)
            return
        else:
            raise UserError(
                f"The message at byte {stream.tell() - 4:,} is longer than input.limits.message_bytes. "
                "A binary message in a file must follow its length, in 4 bytes, big-endian."
            )


def _batches(payloads: Iterable[bytes]) -> Iterator[Messages]:
    batch: list[bytes] = []
    first, size = 1, 0
    for payload in payloads:
        batch.append(payload)
        size += len(payload) + 32
        if size >= BLOCK_BYTES:
            yield Messages.of(batch, first)
            batch, first, size = [], first + len(batch), 0
    if batch:
        yield Messages.of(batch, first)
