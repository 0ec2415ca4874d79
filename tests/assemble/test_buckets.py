import numpy as np
import pytest

from streamkm.assemble import assembler, reorder
from streamkm.rows import Kind, Series
from tests.assemble.streams import START, Bench, Row, assembled, by_entity, samples


def stream(times, name="cpu", value=None):
    return [Row("web", time, {name: time if value is None else value}) for time in times]


def merged(*streams):
    return sorted((row for rows in streams for row in rows), key=lambda row: row.time)


def column(bench, name):
    return [row.values.get(name) for row in bench.vectors]


@pytest.mark.parametrize("step", [1, 10, 60, 3600])
def test_a_round_that_straddles_the_clock_s_edge_is_one_vector(step):
    random = np.random.default_rng(1)
    rows = [
        Row("web", step * (lap + random.uniform(-0.1, 0.1) * min(1, 140 / step)), {name: lap})
        for lap in range(100)
        for name in "abcde"
    ]
    assert [row.values for row in assembled(rows).vectors] == [dict.fromkeys("abcde", n) for n in range(100)]


def test_inputs_out_of_phase_share_a_vector():
    rows = merged(*(stream(range(phase, 6000, 60), f"m{phase}") for phase in (0, 7, 31, 45)))
    bench = assembled(rows)
    assert [row.time for row in bench.vectors] == list(range(0, 6000, 60))
    assert bench.vectors[9].values == {"m0": 540, "m7": 547, "m31": 571, "m45": 585}


def test_a_slower_metric_is_carried_until_it_stops():
    bench = assembled(merged(stream(range(0, 600, 10)), stream(range(0, 300, 60), "disk")))
    assert column(bench, "disk") == [60 * (n // 6) for n in range(24)] + [240] * 15 + [None] * 21


def test_carrying_is_bounded_by_its_setting():
    bench = assembled(merged(stream(range(0, 60, 10)), stream([0], "disk")), carry="20s")
    assert column(bench, "disk") == [0, 0, 0, None, None, None]


def test_one_fast_series_does_not_set_the_pace_for_many_slow_ones():
    slow = [Row("web", time, {f"m{n}": 1 for n in range(50)}) for time in range(0, 1200, 60)]
    late = [row for row in assembled(merged(slow, stream(range(0, 1200, 5)))).vectors if row.time >= 300]
    assert np.diff([row.time for row in late]).tolist() == [60] * 14
    assert late[0].values["cpu"] == late[0].time + 27.5


def test_the_width_follows_a_new_interval_and_ignores_an_outage():
    times = [*range(0, 600, 60), *range(600, 900, 10), *range(9000, 9300, 10)]
    assert [row.time for row in assembled(stream(times)).vectors if row.time >= 720] == times[22:]


def test_a_set_interval_averages():
    assert column(assembled(stream(range(180)), interval="1m"), "cpu") == [29.5, 89.5, 149.5]


def test_stragglers_are_joined_within_the_wait_and_counted_after_it():
    rows = [*stream(range(0, 60, 10)), *stream([30], "a"), *stream([20], "b")]
    bench = assembled(rows, wait="20s")
    assert bench.vectors[3].values == {"cpu": 30, "a": 30}
    assert bench.dropped == {"late": 1}


@pytest.mark.parametrize("step", [1, 10, 60, 3600])
def test_an_idle_stream_flushes_soon_and_may_then_go_on(step):
    now, bench = START + 1e6, Bench()
    bench.feed(stream(range(0, 10 * step, step)), now=now).feed(now=now + 29)
    assert bench.assembler.waiting().tolist() == [0]
    assert len(bench.feed(now=now + 100, drained=False).vectors) < 10
    assert len(bench.feed(now=now + 36).vectors) == 10
    assert not len(bench.assembler.waiting())
    bench.feed(now=now + 1e5).feed(stream([10 * step]), final=True)
    assert (len(bench.vectors), bench.dropped) == (11, {})


def test_a_bucket_is_backfill_only_if_all_its_samples_are():
    bench = Bench().feed(samples(stream([0, 10])).backfilled()).feed(stream([10, 20], "mem"), final=True)
    assert bench.last.vectors.backfill.tolist() == [True, False, False]


def test_deltas_become_rates_and_a_sparse_one_is_zero_between_bursts():
    errors = Series("errors", kind=Kind.DELTA)
    rows = merged(stream(range(0, 1000, 10)), stream([0, 10, 20, 500], errors, 50))
    rates = column(assembled(rows), "errors")
    assert (rates[:3], rates[5:51], rates[-1]) == ([None, 5, 5], [0] * 45 + [5], 0)


def test_series_past_the_limit_are_counted_until_old_ones_give_way():
    rows = [Row("web", 60 * step, {"cpu": 1, f"job{step}": 1}) for step in range(100)]
    bench = assembled(rows, max_series=10)
    assert column(bench, "cpu") == [1] * 100
    assert "job65" in bench.vectors[65].values
    assert bench.dropped == {"series_limit": 82}


def test_held_samples_are_bounded():
    count = reorder.MOST_HELD // 1000 + 20
    rows = [Row("web", step / 1000, {f"m{n}": 1 for n in range(1000)}) for step in range(count)]
    bench = Bench().feed(rows)
    assert len(bench.assembler.save(np.array([0]))["held"]) <= reorder.MOST_HELD
    assert len(bench.feed(final=True).vectors) == count


def test_names_that_no_entity_has_any_more_are_dropped(monkeypatch):
    rows = [Row(f"web{n % 2}", 600 * (n // 2), {"cpu": n, f"job{n}": 1}) for n in range(600)]
    expected = assembled(rows)
    monkeypatch.setattr(assembler, "SPARE_NAMES", 10)
    bench = Bench()
    for row in rows:
        bench.feed([row])
    assert by_entity(bench.feed(final=True).vectors) == by_entity(expected.vectors)
    assert len(bench.last.vectors.metric.values) < 100


def test_a_cleared_slot_starts_afresh_and_its_held_samples_are_counted():
    bench = Bench().feed(stream([1000, 1010]))
    bench.assembler.clear(np.array([0]))
    bench.feed(stream([0], "mem"), final=True)
    assert (bench.vectors, bench.dropped) == (stream([0], "mem"), {"evicted": 2})


def test_new_settings_reset_only_the_series_that_they_change():
    rows = [Row("web", time, {"a_total": time, "b": 2 * time}) for time in range(0, 400, 10)]
    bench = Bench().feed(rows[:20])
    assert "start afresh" in bench.restart(counters=("b",))[0]
    bench.feed(rows[20:], final=True)
    assert (column(bench, "a_total"), column(bench, "b")[-1]) == ([None] + [1] * 39, 2)
