"""What becomes of each series."""

from math import nan

import numpy as np
import pytest

from streamkm.rows import Kind, Series
from streamkm.simulate.fleet import Fleet
from tests.assemble.streams import Bench, Row, assembled, samples

both = pytest.mark.parametrize("whole", [False, True], ids=["buckets", "whole"])


def last(series, whole=False, **settings):
    """The last vector of series that each start at 1000 and gain their given amount a second."""
    rows = [Row("web", t, {key: 1000 + gain * t for key, gain in series.items()}) for t in (0, 10, 20)]
    return assembled(rows, whole, **settings).vectors[-1].values


def tagged(name, kind=Kind.UNTYPED, per="", **tags):
    return Series(name, tuple(sorted(tags.items())), kind, per)


@pytest.mark.parametrize(
    "name",
    [
        "http_requests_total",
        "net.bytes_recv",
        "diskio.io_time",
        "kernel.context_switches",
        "node_vmstat_pgfault",
        "system.network.in.bytes",
        "rpc_duration_seconds_count",
    ],
)
def test_counters_are_known_by_name(name):
    assert last({name: 3}) == {name: 3}


@pytest.mark.parametrize(
    "name",
    [
        "mem.total",
        "disk.inodes_total",
        "processes.total",
        "node_netstat_Tcp_CurrEstab",
        "thread_count",
        "bytes_recv",
    ],
)
def test_levels_that_look_like_counters_are_left_alone(name):
    assert last({name: 3}) == {name: 1060}


@both
def test_settings_beat_types_which_beat_names(whole):
    series = {Series("a", kind=Kind.COUNTER): 1, Series("b_total", kind=Kind.GAUGE): 1, "c": 1, "d_total": 1}
    assert last(series, whole) == {"a": 1, "b_total": 1020, "c": 1020, "d_total": 1}
    assert last(series, whole, counters="b*,c", gauges="a,d*") == {
        "a": 1020,
        "b_total": 1,
        "c": 1,
        "d_total": 1020,
    }


@both
def test_a_reset_gives_no_rate(whole):
    rows = [Row("web", 10 * n, {"work_total": total}) for n, total in enumerate([500, 520, 540, 3, 23])]
    assert [row.values.get("work_total") for row in assembled(rows, whole).vectors] == [None, 2, 2, None, 2]


@both
def test_a_total_that_goes_up_and_down_is_a_level(whole):
    values = np.random.default_rng(0).poisson(100, 50)
    bench = assembled([Row("web", n, {"orders_total": value}) for n, value in enumerate(values)], whole)
    assert [row.values["orders_total"] for row in bench.vectors[15:]] == values[15:].tolist()
    assert len(bench.notices) == 1
    assert "'orders_total' is named like a running total" in bench.notices[0]


@both
def test_a_value_that_keeps_rising_is_reported_once_and_left_as_it_is(whole):
    rows = [
        Row(host, n, {"used": n, "flat": 1, "wave": abs(n % 200 - 100)}) for n in range(1000) for host in "ab"
    ]
    bench = assembled(rows, whole)
    assert bench.vectors[-1] == rows[-1]
    assert [notice.split(" has only risen")[0] for notice in bench.notices] == ["'used'"]


@both
def test_only_an_untyped_value_that_never_fell_is_revealed_by_a_reset(whole):
    def values(n):
        ramp, wave = n * (n < 300), abs(n - 100) * (n < 300)
        cured = n if n < 300 else 5 + n % 2
        return {
            "served": n % 300,
            "wave": wave,
            "set": ramp,
            Series("typed", kind=Kind.GAUGE): ramp,
            "leak": cured,
        }

    rows = [Row("web", 10 * n, values(n)) for n in range(330)]
    bench = Bench(whole, gauges="set").feed(rows[:310])
    bench.restart()
    bench.feed(rows[310:], final=True)
    assert bench.vectors == assembled(rows, whole, gauges="set").vectors
    assert bench.vectors[-1].values == {"rate(served)": 0.1, "wave": 0, "set": 0, "typed": 0, "leak": 6}
    assert "'served' only rose and then fell" in bench.notices[0]


def test_telegraf_s_form_of_a_prometheus_histogram():
    fields = {"sum": 6, "count": 2, "0.25": 1, "+Inf": 2}
    series = {f"rpc_seconds.{field}": gain for field, gain in fields.items()}
    assert last(series | {"load.5": 0}) == {"rpc_seconds.mean": 3, "rpc_seconds.count": 2, "load.5": 1000}


@both
def test_a_noisy_daily_rhythm_is_not_reported_as_rising(whole):
    assert assembled(Fleet(entities=4).advance(1500), whole).notices == []


@both
def test_patterns_match_a_name_with_or_without_its_tags(whole):
    series = {tagged("rx", nic="eth0"): 0, tagged("rx", nic="lo"): 0, "tx[0]": 0, "cpu": 0}
    assert set(last(series, whole, include="rx,tx[0]", exclude="*nic=lo*")) == {"rx{nic=eth0}", "tx[0]"}
    assert assembled([Row("web", 0, series)], whole, exclude="rx").dropped == {"excluded": 2}


def test_clocks_and_histogram_buckets_are_left_out_unless_named():
    noise = ["system.uptime", "node_boot_time_seconds", "go_info", tagged("rpc_seconds_bucket", le="1")]
    series = dict.fromkeys([*noise, "cpu"], 1)
    assert set(last(series)) == set(last(series, include="*")) == {"cpu"}
    assert set(last(series, include="c*,system.uptime")) == {"cpu", "system.uptime"}


@both
@pytest.mark.parametrize(("using", "expected"), [("sum", 9), ("mean", 3), ("min", 1), ("max", 6)])
def test_rates_are_aggregated_over_a_tag(whole, using, expected):
    series = {tagged("busy_total", cpu=str(gain), mode="user"): gain for gain in (1, 6, 2)}
    series[tagged("heat", cpu="0")] = 0
    rules = [{"over": "cpu", "using": using, "metrics": "busy*"}]
    assert last(series, whole, aggregate=rules) == {"busy_total{mode=user}": expected, "heat{cpu=0}": 1000}


def test_one_reset_makes_a_sum_missing_not_low():
    totals = zip([0, 10, 20, 30], [50, 60, 0, 10], strict=True)
    rows = [
        Row("web", 10 * n, {tagged("rx_total", nic="a"): a, tagged("rx_total", nic="b"): b})
        for n, (a, b) in enumerate(totals)
    ]
    sums, means = (assembled(rows, aggregate=[{"over": "nic", "using": using}]) for using in ("sum", "mean"))
    assert [row.values.get("rx_total") for row in sums.vectors] == [None, 2, None, 2]
    assert [row.values.get("rx_total") for row in means.vectors] == [None, 1, 1, 1]


def test_a_histogram_gives_a_rate_and_a_mean_weighted_by_its_counts():
    series = {}
    for route, (count, total) in {"a": (1, 8), "b": (3, 4), "idle": (0, 0)}.items():
        series[tagged("rpc.count", Kind.COUNTER, route=route)] = count
        series[tagged("rpc.sum", Kind.COUNTER, "rpc.count", route=route)] = total
    assert last(series, aggregate=[{"over": "route"}]) == {"rpc.count": 4, "rpc.mean": 3}
    assert last(series, include="*.mean") == {
        "rpc.mean{route=a}": 8,
        "rpc.mean{route=b}": pytest.approx(4 / 3),
    }
    assert last({"rpc_seconds_sum": 6, "rpc_seconds_count": 2}) == {
        "rpc_seconds_mean": 3,
        "rpc_seconds_count": 2,
    }


@both
def test_overflow_is_missing(whole):
    rows = [Row("web", n / 1024, {"a_total": value, "b": 1}) for n, value in enumerate([-1e308, 1e308])]
    assert assembled(rows, whole).vectors[-1].values == {"b": 1}


def test_whole_vectors_that_need_no_change_are_not_copied():
    batch = samples([Row("web", n, {"cpu": n, "mem": nan}) for n in range(5)])
    result = Bench(whole=True).feed(batch).last
    assert result.vectors.value is batch.value


def test_a_repeated_time_passes_and_an_older_one_is_counted():
    bench = assembled([Row("web", time, {"cpu": 1, "mem": 2}) for time in (0, 10, 10, 5, 20)], whole=True)
    assert ([row.time for row in bench.vectors], bench.dropped) == ([0, 10, 10, 20], {"late": 2})
