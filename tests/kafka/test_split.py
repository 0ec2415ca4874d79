"""The splitter against the client's own record parser, and against damaged input."""

import math
import os
import struct
import subprocess
import sys

import pytest
from crc32c import crc32c
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import codec
from kafka.record import MemoryRecords
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.legacy_records import LegacyRecordBatchBuilder

from streamkm.kafka.compression import ENOUGH, LIMIT, Inflater
from streamkm.kafka.split import split

CODECS = [
    (0, bytes),
    (1, codec.gzip_encode),
    (1, lambda data: codec.gzip_encode(data[:3]) + codec.gzip_encode(data[3:])),
    (2, lambda data: codec.snappy_encode(data, xerial_blocksize=64 + len(data) // 9)),
    (2, lambda data: codec.snappy_encode(data, xerial_compatible=False)),
    (3, codec.lz4_encode),
    (4, codec.zstd_encode),
]
APPEND_TIME, TRANSACTIONAL, CONTROL = 8, 16, 32
INFLATER = Inflater()


def sealed(batch):
    """The batch with a true length and checksum."""
    batch = bytearray(batch)
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, crc32c(batch[21:]))
    return bytes(batch)


def batch(first, records, coding=CODECS[0], flags=0, producer=-1):
    """`records` are (offset delta, timestamp, key, value, headers)."""
    builder = DefaultRecordBatchBuilder(2, 0, False, producer, 0, 0, 1 << 30)
    for record in records:
        builder.append(*record)
    built = builder.build()
    struct.pack_into(">q", built, 0, first)
    struct.pack_into(">h", built, 21, coding[0] | flags)
    return sealed(built[:61] + coding[1](bytes(built[61:])))


def plain(first, *values, **options):
    return batch(first, [(delta, 1000, None, value, []) for delta, value in enumerate(values)], **options)


def marker(offset, producer, commit):
    record = (0, 1000, struct.pack(">hh", 0, commit), b"\0" * 6, [])
    return batch(offset, [record], flags=TRANSACTIONAL | CONTROL, producer=producer)


def rows(messages):
    times = [None if math.isnan(time) else round(time * 1000) for time in messages.time]
    values = [messages[index] for index in range(len(messages))]
    return list(zip(messages.position.tolist(), times, messages.keyed.tolist(), values, strict=True))


def naive(data, first, aborted):
    """The rows, and the next offset."""
    result, pending, open_, stop = [], sorted(aborted, key=lambda entry: entry[1]), set(), first
    for each in MemoryRecords(data):
        stop = max(stop, each.next_offset)
        while pending and pending[0][1] <= each.last_offset:
            open_.add(pending.pop(0)[0])
        if each.is_control_batch:
            open_.discard(each.producer_id)
        elif not (each.is_transactional and each.producer_id in open_):
            result += [
                (row.offset, row.timestamp if row.timestamp >= 0 else None, row.key is not None, row.value)
                for row in each
                if row.value is not None and row.offset >= first
            ]
    return result, stop


@st.composite
def logs(draw):
    """Batches with gaps between and inside them, and the list of aborted transactions."""
    blobs = st.none() | st.binary(max_size=20) | st.just(b"long " * 40)
    headers = st.lists(st.tuples(st.text(max_size=3), blobs), max_size=2)
    record = st.tuples(st.integers(1, 3), st.integers(-1, 2**42), blobs, blobs, headers)
    offset, batches, begun, aborted = draw(st.sampled_from([0, 2**40])), [], {}, []
    for _ in range(draw(st.integers(1, 7))):
        offset += draw(st.integers(0, 2))
        producer = draw(st.sampled_from([-1, 1, 2]))
        if producer in begun and draw(st.booleans()):
            start, commit = begun.pop(producer), draw(st.booleans())
            aborted += [] if commit else [(producer, start)]
            batches.append(marker(offset, producer, commit))
            offset += 1
            continue
        delta, records = -1, []
        for step, *fields in draw(st.lists(record, min_size=1, max_size=4)):
            records.append((delta := delta + step, *fields))
        flags = draw(st.sampled_from([0, APPEND_TIME])) | (TRANSACTIONAL if producer > 0 else 0)
        batches.append(batch(offset, records, draw(st.sampled_from(CODECS)), flags, producer))
        if producer > 0:
            begun.setdefault(producer, offset)
        offset += delta + 1
    return batches, aborted + list(begun.items()), offset


@settings(max_examples=200, deadline=None, derandomize=True)
@given(logs(), st.integers(0, 40), st.integers(0, 80))
def test_agrees_with_the_clients_parser(log, back, cut):
    batches, aborted, end = log
    data, first = b"".join(batches)[: -cut or None], max(end - back, 0)
    result = split(data, first, aborted, INFLATER)
    assert (rows(result.messages), result.next) == naive(data, first, aborted)
    assert result.whole
    assert not result.damaged


@settings(max_examples=400, deadline=None, derandomize=True)
@given(logs(), st.randoms(use_true_random=True))
def fuzz(log, random):
    """Run by the next test, in a process of its own."""
    batches, aborted, _ = log
    for _ in range(25):
        parts = list(batches)
        victim = random.randrange(len(parts))
        broken = bytearray(parts[victim])
        for _ in range(random.randint(1, 4)):
            at = random.randrange(len(broken))
            junk = random.choice([b"\xff", b"\x7f", b"\x80", b"\0", random.randbytes(1)])
            broken[at : at + random.randint(0, 4)] = junk * random.choice([0, 1, 1, 4, 11])
        parts[victim] = sealed(broken) if len(broken) > 21 and random.random() < 0.8 else broken
        messages = split(b"".join(parts), 0, aborted, INFLATER).messages
        assert (messages.start >= 0).all()
        assert (messages.start <= messages.end).all()
        assert (messages.end <= len(messages.data)).all()


def test_fuzz_with_bounds_checking(tmp_path):
    env = {**os.environ, "NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    env.pop("NUMBA_CACHE_LOCATOR_CLASSES", None)  # cached code has no checks in it
    command = [sys.executable, "-m", "pytest", "-q", "-o", "python_functions=fuzz", __file__]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def flipped(data):
    return data[:-2] + bytes([data[-2] ^ 1]) + data[-1:]


def legacy(offset):
    builder = LegacyRecordBatchBuilder(1, 0, 1000)
    builder.append(offset, 1000, None, b"old")
    return bytes(builder.build())


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: flipped(plain(1, b"bad", b"bad")), "checksum"),
        (lambda: sealed(plain(1, b"bad", b"bad")[:-3]), "malformed"),
        (lambda: sealed(plain(1, b"bad") + b"\0"), "malformed"),
        (lambda: legacy(1), "message format 2"),
        *[
            (lambda n=n: plain(1, b"bad", coding=(n, bytes)), "cannot be decompressed")
            for n in (1, 2, 3, 4, 7)
        ],
        *[(lambda c=c: plain(1, bytes(LIMIT + 9), coding=c), "more than 64 MiB") for c in CODECS[2:]],
    ],
)
def test_a_damaged_batch_is_reported_and_costs_no_other(make, why):
    data = plain(0, b"before") + make() + plain(3, b"after")
    result = split(data, 0, [], INFLATER)
    rest = split(data, result.next, [], INFLATER)
    assert result.whole == ("MiB" not in why)
    assert [value for *_, value in rows(result.messages) + rows(rest.messages)] == [b"before", b"after"]
    ((offset, report),) = result.damaged
    assert (offset, rest.next, rest.damaged) == (1, 4, [])
    assert why in report


def test_a_damaged_extent_does_not_skip_later_batches():
    broken = bytearray(plain(0, b"a", b"b"))
    broken[23] = 0x7F  # the last offset delta
    assert split(bytes(broken), 0, [], INFLATER).next == 2


def test_a_batch_that_compaction_emptied_moves_the_position():
    empty = bytearray(plain(5, b"a", b"b", b"c")[:61])
    empty[57:] = bytes(4)
    result = split(sealed(empty), 6, [], INFLATER)
    assert (len(result.messages), result.next, result.damaged) == (0, 8, [])


def test_much_compressed_data_comes_in_bounded_parts():
    data = b"".join(plain(offset, bytes(ENOUGH // 2), coding=CODECS[-1]) for offset in range(3))
    first = split(data, 0, [], INFLATER)
    rest = split(data, first.next, [], INFLATER)
    assert (first.messages.position.tolist(), first.whole) == ([0, 1], False)
    assert (rest.messages.position.tolist(), rest.whole) == ([2], True)
