"""An entity's vectors depend on its samples, and not on how they were delivered."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkm.assemble.merge import Merger
from streamkm.snapshot import pack, unpack
from tests.assemble import naive
from tests.assemble.streams import START, Bench, Row, assembled, by_entity, collected, pieces, samples

seeded = settings(max_examples=40, deadline=None, derandomize=True)
randoms = st.integers(0, 2**32).map(np.random.default_rng)
steps = st.sampled_from([1, 10, 60, 300, 3600])


def assert_close(vectors, expected):
    assert [row.time for row in vectors] == [row.time for row in expected]
    for row, twin in zip(vectors, expected, strict=True):
        assert row.values == pytest.approx(twin.values)


@seeded
@given(randoms, steps, st.sampled_from([0, 1, 4]))
def test_buckets_match_their_twin(random, step, multiple):
    rows = collected(random, step)
    bench = assembled(rows, interval=multiple * step or None)
    assert not bench.dropped
    for entity, own in by_entity(rows).items():
        assert_close(by_entity(bench.vectors)[entity], naive.buckets(own, multiple * step))


@seeded
@given(randoms, st.sampled_from([1, 10, 60]))
def test_whole_vectors_match_their_twin(random, step):
    rows = collected(random, step)
    rows = sorted(rows + rows[::7], key=lambda row: row.time + 1.5 * step * random.random())
    bench = assembled(rows, whole=True)
    for entity, own in by_entity(rows).items():
        assert_close(by_entity(bench.vectors)[entity], naive.whole(own))
    assert bench.dropped == Counter(late=3 * (len(rows) - len(bench.vectors)))


@seeded
@given(randoms, steps, st.booleans())
def test_batches_and_restarts_change_nothing_even_with_wrong_clocks(random, step, whole):
    rows = [
        row._replace(time=row.time + random.choice([0, -1e7, 1e7, -5 * step], p=[0.91, 0.03, 0.03, 0.03]))
        for row in collected(random, step)
    ]
    once, bench = assembled(rows, whole), Bench(whole)
    for piece in pieces(rows, random):
        bench.feed(piece)
        if random.random() < 0.5:
            assert bench.restart() == [None, None]
    bench.feed(final=True)
    assert (bench.vectors, bench.dropped) == (once.vectors, once.dropped)
    for entity, own in by_entity(rows).items():
        assert assembled(own, whole).vectors == by_entity(once.vectors)[entity]


@seeded
@given(randoms, steps, st.sampled_from([None, 5, 1000]))
def test_duplicates_and_disorder_within_the_wait_change_nothing(random, step, wait):
    rows = collected(random, step)
    singles = [row._replace(values={key: value}) for row in rows for key, value in row.values.items()]
    repeats = singles[::5]
    delivered = sorted(singles + repeats, key=lambda row: row.time + (wait or 30) * random.random())
    bench = assembled(delivered, wait=wait)
    assert by_entity(bench.vectors) == by_entity(assembled(rows, wait=wait).vectors)
    assert bench.dropped == {"duplicate": len(repeats)}


@seeded
@given(randoms, st.sampled_from([10, 60]))
def test_live_delivery_gives_the_vectors_of_a_backlog(random, step):
    rows = collected(random, step, rounds=12)
    arrivals = [int(row.time + 25 * random.random()) // 3 for row in rows]
    live = Bench()
    for tick in range(max(arrivals) + 40):
        live.feed([row for row, at in zip(rows, arrivals, strict=True) if at == tick], now=START + 3 * tick)
    assert not live.dropped
    assert by_entity(live.vectors) == by_entity(assembled(rows).vectors)


@seeded
@given(randoms, steps, st.booleans(), st.booleans())
def test_partitions_change_nothing(random, step, keyed, whole):
    rows = collected(random, step, entities=5)
    if whole:
        rows = list({(row.entity, row.time): row for row in rows}.values())
    homes = [int(row.entity[-1]) % 3 if keyed else random.integers(3) for row in rows]
    queues = {
        f"metrics/{home}": pieces([row for row, at in zip(rows, homes, strict=True) if at == home], random)
        for home in range(4)
    }
    merger, bench = Merger(), Bench(whole)
    while any(queues.values()):
        fetched = {
            name: queue.pop(0) if queue and random.random() < 0.6 else [] for name, queue in queues.items()
        }
        bench.feed(
            merger.merge([(name, samples(got), not queues[name]) for name, got in fetched.items()], False)
        )
        if random.random() < 0.3:
            state, merger = unpack(pack(merger.state())), Merger()
            merger.restore(state)
    assert not len(merger)
    assert by_entity(bench.feed(final=True).vectors) == by_entity(assembled(rows, whole).vectors)


def test_many_entities_outgrow_the_first_arrays():
    rows = [
        Row(f"pod-{pod}", 10 * step, {f"m{(pod + metric) % 90}": pod + step for metric in range(60)})
        for step in range(6)
        for pod in range(1500)
    ]
    assert by_entity(assembled(rows, max_series=60).vectors) == by_entity(rows)
    assert assembled(rows[:1500] * 32, whole=True, max_series=60).vectors == rows[:1500] * 32
