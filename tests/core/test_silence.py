import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamkm.records import Decoded, Feed, Step
from streamkm.rows import Samples
from tests.streams import START, alerts, by_entity, interleaved, minutes, noise, pipeline, step, timeline

YEAR = 365 * 86400


def steady(length):
    return [noise(name, minutes(length)) for name in "ab"]


def test_an_entity_that_stops_is_silent_from_its_onset_until_it_returns():
    rows = interleaved(*steady(100), noise("c", [*minutes(50), *minutes(80, 100)]))
    pipe = pipeline()
    during = alerts(pipe, rows.take(np.flatnonzero(rows.time <= START + 55 * 60)))
    assert timeline(during) == [("c", "silence", "opened", 54)]
    assert during[0].summary == "c has not reported since 2026-01-01T00:49:00Z"
    after = alerts(pipe, rows.take(np.flatnonzero(rows.time > START + 55 * 60)))
    assert timeline(after) == [("c", "silence", "resolved", 80)]
    assert after[0].incident == during[0].incident


def test_the_buckets_that_were_open_when_an_entity_stopped_do_not_end_its_silence():
    rows = interleaved(
        *steady(300), noise("c", minutes(100)), noise("d", [*minutes(100), *minutes(200, 300)])
    )
    events = pipeline(input={"format": "influx"}).advance(step(rows)._replace(final=True)).alerts
    assert [event for event in timeline(events) if event[2] == "resolved"] == [
        ("d", "silence", "resolved", 200)
    ]
    assert {alert.entity for alert in events} == {"c", "d"}


def test_a_stream_that_stops_is_one_alert_and_lag_is_none():
    pipe, wall = pipeline(), 2e9
    pipe.advance(step(interleaved(*steady(50)), now=wall))
    assert not pipe.advance(step(Samples.empty(), now=wall + 200)).alerts
    assert not pipe.advance(step(Samples.empty(), now=wall + 9000, drained=False)).alerts
    live = [a for later in (9001, 9002) for a in pipe.advance(step(Samples.empty(), now=wall + later)).alerts]
    assert timeline(live) == [("*", "silence", "opened", 54)]

    back = interleaved(*(noise(name, minutes(200, 220)) for name in "ab"))
    live += pipe.advance(step(back, now=wall + 9060)).alerts
    assert timeline(live[1:]) == [("*", "silence", "resolved", 200)]
    assert alerts(pipeline(), Samples.join([interleaved(*steady(50)), back])) == live


def test_a_backlog_that_waits_for_an_idle_partition_is_no_silence():
    pipe, wall = pipeline(), 2e9
    pipe.advance(step(interleaved(*steady(50)), now=wall))
    backlog = interleaved(*(noise(name, minutes(50, 70)) for name in "ab"))
    feeds = [Feed("test/0", Decoded(backlog), True), Feed("test/1", Decoded(Samples.empty()), True)]
    outcome = pipe.advance(Step(feeds, wall + 1200))
    assert not len(outcome.vectors) and not outcome.alerts


@pytest.mark.parametrize("error", [YEAR, -YEAR, 3600, -3600])
@pytest.mark.parametrize("wrong", [slice(0, 1), slice(60, 61), slice(60, None), slice(0, 60), slice(None)])
def test_a_wrong_clock_silences_no_other_entity_and_hides_no_silence(error, wrong):
    times = minutes(200)
    times[wrong] += error
    parts = noise("wrong", times), *steady(200), noise("c", minutes(150))
    rows = interleaved(*parts, arrival=[minutes(len(part)) for part in parts])
    found = timeline(alerts(pipeline(), rows, range(0, len(rows), 7)), "silence")
    assert [event for event in found if event[0] != "wrong"] == [("c", "silence", "opened", 154)]


def test_a_host_that_sends_its_backlog_silences_no_other():
    arrival = minutes(200)
    arrival[60:150] = arrival[150]
    rows = interleaved(*steady(200), noise("c", minutes(200)), arrival=[minutes(200), minutes(200), arrival])
    assert {alert.entity for alert in alerts(pipeline(), rows) if alert.kind == "silence"} == {"c"}


def test_slow_and_irregular_entities_are_not_silent():
    random = np.random.default_rng(0)
    casual = [noise(f"job-{i}", START + random.exponential(300, 400).cumsum()) for i in range(5)]
    rows = interleaved(*steady(1500), noise("hourly", minutes(0, 1500, 60)), *casual)
    rows = rows.take(np.flatnonzero(rows.time < START + 1500 * 60))
    assert len(timeline(alerts(pipeline(), rows), "silence")) <= 2


def test_an_entity_gone_for_good_is_retired_with_its_incidents_and_returns_as_new():
    gone = noise("c", [*minutes(600), *minutes(2500, 2510)], faults=[slice(595, 600)])
    pipe = pipeline()
    outcome = pipe.advance(step(interleaved(*steady(2510), gone)))
    assert [event[1:] for event in timeline(outcome.alerts) if event[0] == "c"] == [
        ("anomaly", "opened", 595),
        ("silence", "opened", 604),
        ("anomaly", "resolved", 599 + 1440),
        ("silence", "resolved", 599 + 1440),
    ]
    assert outcome.vectors.entity[len(outcome.vectors) - 1] == "c"
    assert np.isnan(outcome.scores.score[-1])


def test_a_retired_entity_keeps_its_name_for_the_step_and_then_frees_its_slot():
    pipe = pipeline()
    outcome = pipe.advance(step(interleaved(noise("c", minutes(20)), *steady(1600))))
    assert outcome.vectors.entity[0] == "c"
    pipe.advance(step(noise("d", minutes(1600, 1601))))
    assert pipe.entities.names == ["d", "a", "b"]


@given(st.lists(st.integers(0, 5000), max_size=12), st.integers(0, 1000))
def test_any_split_gives_the_same_alerts(cuts, seed):
    random = np.random.default_rng(seed)
    parts = []
    for name in "abc":
        gap = random.integers(20, 900) + np.arange(random.choice([3, 6, 40, 1500]))
        parts.append(noise(name, np.delete(minutes(2400), gap), seed, faults=[slice(400, 410)]))
    rows = interleaved(*parts)
    assert by_entity(alerts(pipeline(), rows, cuts)) == by_entity(alerts(pipeline(), rows))
