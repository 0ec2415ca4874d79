"""Kafka's record batches (message format 2), split into `Messages` without an object per record."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from streamkm.arrays import Bools, Bytes, Floats, Ints
from streamkm.jit import kernel, lean_kernel
from streamkm.kafka.compression import ENOUGH, LIMIT, Inflater, InflationError
from streamkm.records import Messages

_PREFIX = 12  # the base offset and the length, which counts the bytes after it
_CHECKED = 21  # where the CRC's cover starts
_HEADER = 61
_SMALLEST_RECORD = 7
_CODEC, _APPEND_TIME, _TRANSACTIONAL, _CONTROL = 7, 8, 16, 32  # attribute bits

_FIELDS = "first next epoch crc attributes time producer count start end fault"
_BATCH = np.dtype([(name, np.int64) for name in _FIELDS.split()])  # the records lie from start to end
_OLD, _CRC, _CODING, _SIZE, _MALFORMED = range(1, 6)
_FAULTS = {
    _OLD: "is not in message format 2, which producers have written since Kafka 0.11",
    _CRC: "fails its checksum",
    _CODING: "cannot be decompressed",
    _SIZE: f"decompresses to more than {LIMIT >> 20} MiB",
    _MALFORMED: "holds malformed records",
}

Batches = NDArray[Any]


class Split(NamedTuple):
    messages: Messages
    damaged: list[tuple[int, str]]  # the first offset of each batch that was skipped, and why
    next: int  # the offset to go on from
    epoch: int  # the leader epoch of the last batch
    whole: bool  # if not, splitting again from `next` gives more


def split(data: bytes, first: int, aborted: Sequence[tuple[int, int]], inflater: Inflater) -> Split:
    """The committed messages from offset `first` on. Null values and a cut-off last batch are left out.

    `aborted` holds the producer id and first offset of each aborted transaction that `data` overlaps.
    """
    buffer = np.frombuffer(data, np.uint8)
    batches = _scan(buffer)
    _abort(batches, np.array(aborted, np.int64).reshape(-1, 2))
    batches = batches[batches["next"] > first]
    found = len(batches)
    _verify(data, batches)
    if (batches["attributes"] & _CODEC).any():
        buffer, batches = _inflate(data, batches, inflater)
    messages = Messages(buffer, *_records(buffer, batches, first))
    damaged = [
        (offset, f"the record batch from offset {offset} to {stop - 1} {_FAULTS[fault]}")
        for offset, stop, fault in batches[batches["fault"] > 0][["first", "next", "fault"]].tolist()
    ]
    stop, epoch = batches[["next", "epoch"]][-1].item() if found else (first, -1)
    return Split(messages, damaged, stop, epoch, len(batches) == found)


def _verify(data: bytes, batches: Batches) -> None:
    view = memoryview(data)
    spans = zip((batches["start"] - _HEADER + _CHECKED).tolist(), batches["end"].tolist(), strict=True)
    sums = np.array([crc32c(view[start:end]) for start, end in spans], np.int64)
    wrong = (sums != batches["crc"]) & (batches["fault"] == 0)
    batches["fault"][wrong] = _CRC
    if wrong.any():
        # The batch's extent may be what is wrong, so take the lesser of the two fields that give it.
        counted = batches["first"] + np.maximum(batches["count"], 1)
        batches["next"][wrong] = np.minimum(batches["next"], counted)[wrong]


def _inflate(data: bytes, batches: Batches, inflater: Inflater) -> tuple[Bytes, Batches]:
    """Move the records of as many batches as fit, decompressed, to a new buffer."""
    view, edges = memoryview(data), [0]
    for start, end, attributes, fault in batches[["start", "end", "attributes", "fault"]].tolist():
        try:
            if not (fault or attributes & _CONTROL):
                inflater.add(attributes & _CODEC, view[start:end])
        except InflationError as error:
            fault = batches["fault"][len(edges) - 1] = _SIZE if error.too_large else _CODING
        edges.append(inflater.size)
        if inflater.size >= ENOUGH or fault == _SIZE:  # a fetch may hold thousands of bombs, each slow
            break
    batches = batches[: len(edges) - 1]
    batches["start"], batches["end"] = edges[:-1], edges[1:]
    return np.frombuffer(inflater.take(), np.uint8), batches


@kernel
def _scan(data: Bytes) -> Batches:
    """Read the header of each whole batch."""
    count = at = 0
    while at + _PREFIX <= len(data):
        length = _integer(data, at + 8, 4)
        at += _PREFIX + length
        if length < _CHECKED - _PREFIX or at > len(data):
            break
        count += 1
    batches: Batches = np.zeros(count, _BATCH)
    at = 0
    for batch in batches:
        batch.first = _integer(data, at, 8)
        batch.next = batch.first + 1
        batch.epoch = -1
        batch.start = at + _HEADER
        batch.end = at + _PREFIX + _integer(data, at + 8, 4)
        if data[at + 16] != 2 or batch.end < batch.start:
            batch.fault = _OLD
        else:
            batch.epoch = _integer(data, at + 12, 4)
            batch.crc = _integer(data, at + 17, 4) & 0xFFFFFFFF
            batch.attributes = _integer(data, at + 21, 2)
            batch.next += max(_integer(data, at + 23, 4), 0)
            batch.time = _integer(data, at + (35 if batch.attributes & _APPEND_TIME else 27), 8)
            batch.producer = _integer(data, at + 43, 8)
            batch.count = _integer(data, at + 57, 4)
        at = batch.end
    return batches


@kernel
def _abort(batches: Batches, aborted: Ints) -> None:
    """Mark the batches of aborted transactions as control batches, which hold no messages either."""
    for producer, first in aborted:
        low, high = 0, len(batches)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if batches[middle].next <= first else (low, middle)
        for batch in batches[low:]:
            if batch.producer == producer and batch.attributes & _TRANSACTIONAL:
                if batch.attributes & _CONTROL:
                    break  # the marker that ends the transaction
                batch.attributes = _CONTROL


@kernel
def _records(data: Bytes, batches: Batches, first: int) -> tuple[Ints, Ints, Ints, Floats, Bools]:
    """Find each value, with its offset, time and key. A malformed batch gives none, and gets a fault."""
    room = 0
    for batch in batches:
        room += max(min(batch.count, (batch.end - batch.start) // _SMALLEST_RECORD), 0)
    start, end, position = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room, np.int64)
    time, keyed = np.empty(room, np.float64), np.empty(room, np.bool_)
    count = 0
    for batch in batches:
        if batch.fault or batch.attributes & _CONTROL:
            continue
        before, at, left = count, batch.start, batch.count
        while left > 0:
            length, field = _varint(data, at, batch.end)
            if not _SMALLEST_RECORD - 1 <= length <= batch.end - field:
                break
            at = field + length
            delay, field = _varint(data, field + 1, at)
            delta, field = _varint(data, field, at)
            key, field = _varint(data, field, at)
            if not (-1 <= key <= at - field and 0 <= delta < batch.next - batch.first):
                break
            value, field = _varint(data, field + max(key, 0), at)
            if not -1 <= value <= at - field:
                break
            left -= 1
            if value >= 0 and batch.first + delta >= first:
                start[count], end[count], position[count] = field, field + value, batch.first + delta
                milliseconds = batch.time + (0 if batch.attributes & _APPEND_TIME else delay)
                time[count] = milliseconds / 1000 if milliseconds >= 0 else np.nan
                keyed[count] = key >= 0
                count += 1
        if left or at != batch.end:
            batch.fault, count = _MALFORMED, before
    return start[:count], end[:count], position[:count], time[:count], keyed[:count]


@lean_kernel
def _integer(data: Bytes, at: int, size: int) -> int:
    """Read a signed big-endian number."""
    value = np.int64(np.int8(data[at]))
    for index in range(at + 1, at + size):
        value = value << 8 | np.int64(data[index])
    return value  # type: ignore[return-value]


@lean_kernel
def _varint(data: Bytes, at: int, end: int) -> tuple[int, int]:
    """Read a zigzag varint, and say where it ends. One that runs over `end` reads as -2, never a length."""
    value = 0
    for index in range(at, min(at + 9, end)):
        value |= (data[index] & 127) << 7 * (index - at)
        if data[index] < 128:
            return value >> 1 ^ -(value & 1), index + 1
    return -2, end
