import numpy as np
import pytest

from streamkm.assemble.merge import AHEAD, GRACE, Merger, merge_keys
from streamkm.rows import Labels, Samples, Series
from tests.assemble import naive
from tests.assemble.streams import START, Bench, Row, assembled, by_entity, plain, samples


def fleet(steps, hosts=5):
    return [Row(f"host-{host}", 60 * step, {"cpu": step}) for step in range(steps) for host in range(hosts)]


def backlog(partitions, sizes):
    """Merge partitions that are fetched at different speeds."""
    merger, merged, fetch = Merger(), [], 0
    while any(fetch * size < len(rows) for rows, size in zip(partitions, sizes, strict=True)):
        feeds = [
            (str(size), samples(rows[fetch * size : (fetch + 1) * size]), (fetch + 1) * size >= len(rows))
            for rows, size in zip(partitions, sizes, strict=True)
        ]
        merged += plain(merger.merge(feeds, False))
        fetch += 1
    return merged


@pytest.mark.parametrize("seed", range(10))
def test_keys_match_their_twin(seed):
    random = np.random.default_rng(seed)
    rows = [
        Row(f"host-{random.integers(2 + seed)}", time + random.choice([0, 0, 0, 20, 1e6, -1e6]), {})
        for time in range(200)
    ]
    batch, source = samples(rows), random.integers(0, 2, len(rows), np.int32)
    keys, _, _ = merge_keys(batch.time, batch.entity.codes, source, np.full(2, np.nan))
    for code in range(2):
        expected = naive.merge_keys([rows[row] for row in np.flatnonzero(source == code)])
        assert (keys[source == code] - START).tolist() == expected


def test_a_single_source_passes_straight_through():
    batch = samples(fleet(3)[::-1])
    assert Merger().merge([("only", batch, False)], False) is batch


def test_a_source_with_a_backlog_holds_the_others_until_the_end():
    merger = Merger()
    assert not len(merger.merge([("a", samples(fleet(4)), True), ("b", samples([]), False)], False))
    assert len(merger.merge([("a", samples([]), True), ("b", samples([]), False)], True)) == 20


def test_an_idle_source_holds_no_live_row():
    feeds = [("a", samples(fleet(1)), True), ("b", samples([]), True)]
    assert len(Merger().merge(feeds, False, now=START + 1)) == 5


def test_an_empty_source_does_not_slow_a_backlog():
    feeds = [("a", samples(fleet(50, 10)), False), ("b", samples([]), True)]
    assert len(Merger().merge(feeds, False, now=START + 1e6)) >= 490


def test_old_rows_wait_briefly_for_batches_that_are_on_their_way():
    rows, now, merger = fleet(20, 14), START + 1e6, Merger()
    assert not len(merger.merge([("a", samples(rows[::2]), True), ("b", samples([]), True)], False, now))
    early = merger.merge([("a", samples([]), True), ("b", samples(rows[1::2]), True)], False, now + 1)
    rest = merger.merge([("a", samples([]), True), ("b", samples([]), True)], False, now + 1 + GRACE)
    assert len(early) > 50
    assert (np.append(early.time, rest.time) - START).tolist() == [row.time for row in rows]


def test_a_source_that_runs_ahead_is_paused_and_one_that_holds_the_merge_up_is_not():
    def lone(name, times):
        entity = Labels(np.zeros(len(times), np.int32), [name])
        return Samples.dense(entity, times, [Series("cpu")], np.zeros((len(times), 1)))

    merger, times = Merger(), np.arange(2.0 * AHEAD)
    merged = merger.merge([("a", lone("a", times + 1e6), False), ("b", lone("b", times), False)], False)
    assert len(merged) > AHEAD
    assert merger.ahead() == {"a"}


@pytest.mark.parametrize("offset", [45, 60, 100, -100])
def test_a_clock_that_is_a_few_steps_off_costs_the_others_no_row(offset):
    rows = [
        Row(f"host-{host}", 30 * step + 1.5 * host + offset * (host == 0), {"cpu": 1})
        for step in range(200)
        for host in range(20)
    ]
    homes = np.random.default_rng(0).integers(3, size=len(rows))
    partitions = [[rows[row] for row in np.flatnonzero(homes == home)] for home in range(3)]
    vectors = assembled(backlog(partitions, [7, 30, 100]), whole=True).vectors
    assert sum(row.entity != "host-0" for row in vectors) == 19 * 200


@pytest.mark.parametrize(("hosts", "inputs", "faulty"), [(2, 12, 1), (3, 4, 1), (8, 1, 1), (30, 1, 3)])
@pytest.mark.parametrize("offset", [1e9, 600, -600, -1e9])
@pytest.mark.parametrize(
    "wrong", [range(40, 41), range(40, 200), range(200)], ids=["once", "later", "always"]
)
def test_a_wrong_clock_disturbs_no_other_entity(hosts, inputs, faulty, offset, wrong):
    bad = {f"host-{host}" for host in range(faulty)}
    rows = [
        Row(
            row.entity,
            row.time + offset * (row.entity in bad and row.time // 60 in wrong),
            {f"m{n}": row.time},
        )
        for row in fleet(200, hosts)
        for n in range(inputs)
    ]
    homes = np.random.default_rng(0).integers(3, size=len(rows))
    partitions = [[rows[row] for row in np.flatnonzero(homes == home)] for home in range(3)]
    merged = backlog(partitions, [7, 30, 100])
    assert len(merged) == len(rows)
    got, expected = by_entity(Bench().feed(merged, final=True).vectors), by_entity(assembled(rows).vectors)
    assert all(got[host] == expected[host] for host in expected.keys() - bad)
    assert all(got[host][-1].time >= rows[-1].time + offset * (199 in wrong) - 300 for host in bad)


def test_restored_rows_take_up_the_decoder_s_names_again():
    batch, merger = samples(fleet(40, 10)), Merger()
    parts = [batch.take(np.arange(start, start + 100)) for start in range(0, 400, 100)]
    merger.merge([("a", parts[0], False), ("b", parts[1], False)], False)
    merger.restore(merger.state())
    merged = merger.merge([("a", parts[2], False), ("b", parts[3], False)], False)
    assert merged.entity.values is batch.entity.values
    assert merged.metric.values is batch.metric.values


def test_names_that_have_passed_are_not_kept():
    merger = Merger()
    for step in range(200):
        rows = [Row(f"pod-{step}-{pod}", step + pod / 20, {f"m{step}": 1}) for pod in range(20)]
        merged = merger.merge([("a", samples(rows[::2]), False), ("b", samples(rows[1::2]), False)], False)
    assert len(merged.entity.values) < 100


def test_a_burst_of_keyed_rows_keeps_its_sources_abreast_and_ends_without_a_wait():
    rows, now, merger = fleet(20, 14), START + 1e6, Merger()
    fast, slow = rows[::2], rows[1::2]
    lead = 1.5 * (samples(rows).time[14] - START)

    def fetch(a, b):
        feeds = [("a", samples(a), True), ("b", samples(b), True), ("empty", samples([]), True)]
        return merger.merge(feeds, False, now, lead)

    released = [fetch(fast[:70], slow[:35]), fetch(fast[70:], []), fetch([], [])]
    assert Samples.join(released).time.max() == pytest.approx(samples(slow[:35]).time.max(), abs=lead)
    assert sum(map(len, released)) + len(fetch([], slow[35:])) == len(rows)
