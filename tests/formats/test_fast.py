"""The compiled path. The general path is its naive twin."""

import os
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamkm.formats import decoder as decoder_module
from streamkm.formats.decoder import Decoder
from streamkm.formats.fast import scan
from streamkm.formats.settings import FORMATS, InputSettings
from streamkm.records import Messages
from streamkm.rows import Labels, Rows, Series
from streamkm.simulate.encode import AVRO_SCHEMA, encode
from tests.formats.corpus import (
    CASES,
    NS,
    T0,
    TELEGRAF,
    avro,
    decoder,
    dump,
    otlp,
    otlp_json,
    reasons,
    vector,
    whole,
)
from tests.formats.fuzz import shuffled


def general_count(payloads, **settings):
    """How many of these take the general path, having checked that both paths agree."""
    fast, messages = decoder(**settings), Messages.of(payloads, time=float(T0))
    assert whole(fast.decode(messages)) == whole(decoder(learn=False, **settings).decode(messages))
    return fast.general


def read(kernel, text):
    end, value = kernel(np.frombuffer(bytearray(text.encode() + bytes(scan.PADDING)), np.uint8), 0)
    return value if end == len(text) else None


def test_floats_of_every_precision_are_exact_and_seldom_given_up():
    rng = random.Random(0)
    floats = [rng.choice([-1, 1]) * rng.random() * 10.0 ** rng.randint(-30, 30) for _ in range(20_000)]
    texts = [rng.choice(["%r", "%.3f", "%.17g", "%.18E"]) % value for value in floats]
    results = [(read(scan.number, text), float(text)) for text in texts]
    assert all(ours in (None, right) for ours, right in results)
    assert sum(ours is None for ours, _ in results) < 100


@given(st.floats(1e-20, 1e25), st.integers(15, 45))
@example(2.0**53, 16)
def test_numbers_near_a_tie_are_exact_or_given_up(value, digits):
    text = f"{(Decimal(value) + Decimal(np.nextafter(value, np.inf))) / 2:.{digits}e}"
    assert read(scan.number, text) in (None, float(text))


@given(
    st.datetimes(datetime(1970, 1, 3), datetime(2200, 12, 29)),
    st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes))) | st.none(),
)
def test_times_are_exact(moment, zone):
    text = moment.replace(tzinfo=zone).isoformat()
    assert read(scan.stamp, text) == moment.replace(tzinfo=zone or UTC).timestamp()


def test_times_too_late_to_keep_their_microseconds_round_alike():
    assert (
        general_count(
            [vector(timestamp=f"2106-02-07T06:28:16.{micros}Z") for micros in range(562_000, 563_000)]
        )
        == 1
    )


VALUES = st.floats() | st.floats(-1e3, 1e3) | st.integers(-(2**64), 2**64).map(float)
NAMES = st.sampled_from(["web-1", "web-2", "db", "007"]) | st.text(min_size=1, max_size=5)
ROWS = st.tuples(NAMES, st.floats(0, 7e9), st.lists(VALUES, min_size=3, max_size=3))


@pytest.mark.parametrize("format", FORMATS)
@given(st.lists(ROWS, min_size=1, max_size=12), st.integers(0, 12))
def test_any_vectors_in_any_batches_give_the_general_result(format, table, cut):
    entities, times, values = zip(*table, strict=True)
    series = [Series("cpu.user"), Series("cpu.idle"), Series("load")]
    samples = Rows.dense(Labels.of(entities), np.array(times), series, np.array(values))
    payloads = [payload for _, payload in encode(samples, format)] * 2
    fast, general = (
        Decoder(InputSettings(format=format), lambda _: [AVRO_SCHEMA], on) for on in (True, False)
    )
    for batch in (payloads[:cut], payloads[cut:]):
        assert whole(fast.decode(Messages.of(batch))) == whole(general.decode(Messages.of(batch)))


@pytest.mark.parametrize("case", CASES)
def test_real_shapes_are_learned(case):
    settings, payloads = CASES[case]
    assert general_count(payloads * 9, **settings) <= len(payloads) + 1


def test_mutated_messages_give_the_general_result_within_bounds(cache):
    # Numba's cache does not know whether bounds were checked, so these kernels get a cache of their own.
    env = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache.mkdir("checked-kernels"))}
    env["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator"
    fuzz = subprocess.run([sys.executable, "-m", "tests.formats.fuzz", "3000"], env=env, capture_output=True)
    assert fuzz.returncode == 0, fuzz.stderr.decode()[-3000:]


@pytest.mark.parametrize("options", [{}, {"separators": None}, {"indent": 2}])
def test_shuffled_keys_stay_on_the_compiled_path(options):
    rng = random.Random(0)
    metrics = {f"m{index}": rng.random() for index in range(20)} | {"disk": {"read": 1, "write": None}}
    document = {"entity": "a", "timestamp": T0, "metrics": metrics}
    payloads = [dump(shuffled(document, rng), **options) for _ in range(500)]
    assert general_count(payloads) == 1
    assert len(set(whole(decoder().decode(Messages.of(payloads)))[:-2])) == 1


def some(values, rng, share):
    return {key: value for key, value in values.items() if rng.random() < share}


FORMS = {
    "nested": ({}, lambda values: {"entity": "a", "timestamp": T0, "metrics": values}),
    "flat": ({}, lambda values: {"host": "a", "ts": T0, "up": True, **values}),
    "batch": ({}, lambda values: [{"host": "a", **values}, {"host": "b", **values}]),
    "telegraf": ({"format": "telegraf-json"}, lambda values: TELEGRAF | {"fields": values}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("keys", "share", "separators"), [(16, 0.9, None), (100, 0.5, (",", ":"))])
def test_subsets_of_keys_stay_on_the_compiled_path(form, keys, share, separators):
    rng, (settings, document) = random.Random(0), FORMS[form]
    values = {f"m{index}": index or None for index in range(keys)}
    documents = [shuffled(document(some(values, rng, share)), rng) for _ in range(300)]
    assert general_count([dump(one, separators=separators) + b"\n" for one in documents], **settings) <= 16


@pytest.mark.parametrize("time", [T0, None])
def test_null_avro_fields_stay_on_the_compiled_path(time):
    rng, values = random.Random(0), {"a": 0.5, "b": 1.5, "c": -3}
    fixed = dict.fromkeys(values) | {"host": "web-7", "ts": time, "d": 70_000}
    assert general_count([avro(10, fixed | some(values, rng, 0.6)) for _ in range(300)], format="avro") == 1


def test_an_absent_key_may_uncover_another():
    rng, values = random.Random(0), dict.fromkeys("abcdef", 1)
    documents = [{"host": "h", "x": {"c": 2}, "y": some(values, rng, 0.7)} for _ in range(300)]
    general_count(list(map(dump, documents)), mapping={"metrics": ["x.*", "y.*"]})


def test_shuffled_fields_stay_on_the_compiled_path():
    rng, fields = random.Random(0), [b"f%d=%di" % (index, index) for index in range(12)] + [b's="a, b=c"']
    lines = [b"m,host=a %s %d\n" % (b",".join(rng.sample(fields, 13)), NS) for _ in range(500)]
    assert general_count(lines, format="influx") == 1


def test_the_last_of_a_repeated_key_wins_on_both_paths():
    forms = [
        b'"a":1,"b":2,"a":3',
        b'"a":3,"a":1,"b":2',
        b'"a":1,"\\u0061":2,"b":3',
        b'"\\u0061":2,"b":3,"a":1',
    ]
    assert general_count([b'{"entity":"e","metrics":{%s}}' % form for form in forms * 9]) <= 4


def test_values_and_names_that_look_like_marks():
    payloads = [
        b'm,host=%s,t=\xe1\x80\x80\\ 9000002 a=%d,b="\\"",c=true 1' % (host.encode(), 9_000_000 + index)
        for index in range(6)
        for host in ("9000000", "\u1000", "\u1000\\ ")
    ]
    general_count(payloads, format="influx")
    general_count([dump({"entity": entity, "a": 1}) for entity in ("-0", 0, 1)] + [b'{"entity":-0,"a":1}'])


def test_text_that_looks_like_a_mark_cannot_prolong_learning():
    fields = b",".join(b"f%d=1" % index for index in range(15_000))
    assert general_count([b"m9000000,host=a %s 1" % fields] * 2, format="influx") == 2


def test_new_names_and_many_shapes_stay_on_the_compiled_path():
    assert general_count([vector(f"pod-{index}") for index in range(1000)]) == 1
    assert general_count([vector(**{f"m{index % 300}": 1}) for index in range(1000)]) == 300


@pytest.mark.parametrize(("format", "write"), [("otlp", otlp), ("otlp-json", otlp_json)])
def test_batches_of_any_length_stay_on_the_compiled_path(format, write):
    hosts = [f"web-{index}" for index in range(10)]
    assert general_count([write(*hosts[:count]) for count in [10, *range(1, 11)] * 4], format=format) < 10


def test_a_learned_shape_obeys_the_limits():
    limits = {"name_length": 16, "values": 3, "message_bytes": 100}
    fast = decoder(format="influx", limits=limits)
    fast.decode(Messages.of([b"m,host=a v=1 1\n"] * 50))
    payloads = [b"m,host=%s v=1 1\n" % name for name in (b"x" * 17, b"\xff", b"x" * 100)] + [
        b"m,host=a v=1 1\n" * 4
    ]
    assert reasons(fast.decode(Messages.of(payloads))) == ["long_name", "malformed", "too_large", "too_large"]


def test_lists_of_names_are_shared_until_they_grow_too_large(monkeypatch):
    monkeypatch.setattr(decoder_module, "MOST_BYTES", 100_000)
    fast, lists = decoder(), []
    for batch in range(30):
        names = [f"pod-{batch}-{index}" for index in range(100)]
        samples = fast.decode(Messages.of([vector(name) for name in names])).samples
        assert [samples.entity[row] for row in range(100)] == names
        lists.append(samples.entity.values)
    assert lists[0] is lists[1] and max(map(len, lists)) < 800
