import numpy as np
import pytest

from streamkm.alerts import Command
from streamkm.records import Step
from tests.streams import START, alerts, interleaved, minutes, noise, pipeline, step, timeline

WALL = 1.9e9


def tell(pipe, action, target, **fields):
    outcome = pipe.advance(
        Step(commands=[Command(id="c", action=action, target=target, time=WALL, **fields)])
    )
    (reply,) = outcome.replies
    return reply, outcome.alerts


@pytest.fixture
def troubled():
    """A pipeline in the middle of an outage, and that incident."""
    pipe = pipeline()
    return pipe, alerts(pipe, noise("a", minutes(1020), faults=[slice(1000, None)]))[0].incident


def days_later(pipe):
    return alerts(pipe, noise("a", minutes(1020, 6000), seed=1, faults=[slice(4500, 4520)]))


def test_a_name_survives_refits_and_shows_in_alerts():
    pipe = pipeline()
    alerts(pipe, noise("a", minutes(1020)))
    modes = tell(pipe, "list", "a")[0].modes
    assert sum(mode.share for mode in modes) == pytest.approx(1, abs=0.01)
    assert all(tell(pipe, "name", "a", mode=mode.id, name=f"busy {mode.id}")[0].applied for mode in modes)
    assert "near its mode 'busy " in days_later(pipe)[0].summary
    assert {f"busy {mode.id}" for mode in modes} <= {mode.name for mode in tell(pipe, "list", "a")[0].modes}


def test_an_accepted_incident_ends_and_its_like_stays_quiet(troubled):
    pipe, incident = troubled
    reply, events = tell(pipe, "accept", incident, name="backup")
    assert reply.applied
    assert [(e.kind, e.state, e.incident) for e in events] == [("new_normal", "resolved", incident)]
    assert timeline(days_later(pipe), "anomaly") == []
    assert ("backup", "accepted") in {(mode.name, mode.standing) for mode in tell(pipe, "list", "a")[0].modes}


def test_a_rejected_incident_is_named_when_it_returns_and_is_never_learned(troubled):
    pipe, incident = troubled
    assert tell(pipe, "reject", incident, name="disk-full")[0].applied
    events = alerts(pipe, noise("a", minutes(1020, 6000), seed=1, faults=[slice(1500, None)]))
    assert [event[2] for event in timeline(events)] == ["resolved", "opened"]
    again = events[-1]
    assert (again.mode.name, again.repeats) == ("disk-full", incident)
    assert "'disk-full'" in again.summary and incident in again.summary


def test_a_reset_resolves_the_incident_and_starts_the_warm_up(troubled):
    pipe, incident = troubled
    reply, events = tell(pipe, "reset", "a")
    assert reply.applied and [(e.state, e.incident) for e in events] == [("resolved", incident)]
    assert np.isnan(pipe.advance(step(noise("a", minutes(1020, 1030)))).scores.score).all()
    assert "warming up" in tell(pipe, "list", "a")[0].message


@pytest.mark.parametrize(
    ("action", "target", "fields", "known", "words"),
    [
        ("list", "b", {}, False, "no entity is called 'b'"),
        ("name", "a", {"mode": 9999, "name": "x"}, True, "has no mode 9999"),
        ("name", "a", {}, True, "give the id"),
        ("accept", "a", {}, False, "not an open anomaly"),
        ("mute", "a", {"duration": 0}, False, "was not muted"),
    ],
)
def test_a_command_without_effect_says_why(troubled, action, target, fields, known, words):
    reply, _ = tell(troubled[0], action, target, **fields)
    assert (reply.applied, reply.known) == (False, known) and words in reply.message


def test_a_mute_stops_alerts_and_learning_for_its_entities_and_its_time():
    pipe, names = pipeline(), ("db-1", "db-2", "web-1")
    alerts(pipe, interleaved(*(noise(name, minutes(1000)) for name in names)))
    before = tell(pipe, "list", "db-1")[0].modes
    assert tell(pipe, "mute", "db-*", duration=7200)[0].applied
    during = [noise(name, minutes(1000, 1100), 1, faults=[slice(10, 30)]) for name in ("db-1", "web-1")]
    assert {alert.entity for alert in alerts(pipe, interleaved(*during))} == {"web-1"}
    assert tell(pipe, "list", "db-1")[0].modes == before

    after = [noise(name, minutes(1100, 1200), 2, faults=[[50]]) for name in ("db-1", "web-1")]
    opened = {event[:2] for event in timeline(alerts(pipe, interleaved(*after)))}
    assert {("db-1", "anomaly"), ("db-2", "silence")} <= opened


def test_a_mute_can_be_lifted(troubled):
    pipe, _ = troubled
    tell(pipe, "mute", "a", duration=7200)
    assert [e[2] for e in timeline(alerts(pipe, noise("a", minutes(1020, 1060))))] == ["resolved"]
    assert tell(pipe, "mute", "a", duration=0)[0].applied
    assert [e[2] for e in timeline(alerts(pipe, noise("a", minutes(1060, 1070), faults=[[5]])))] == ["opened"]


def test_a_recurring_window_follows_local_time_over_midnight():
    window = {"entities": "a", "days": "fri", "start": "23:30", "duration": "2h", "timezone": "Asia/Tokyo"}
    friday = 1440 + 14 * 60 + 30  # 23:30 in Tokyo
    assert START + 60 * friday == 1767364200
    faults = [[friday + 60], [friday + 1440 + 60]]
    rows = interleaved(*(noise(name, minutes(4000), faults=faults) for name in "ab"))
    opened = {
        (e[0], e[3] - friday) for e in timeline(alerts(pipeline(mutes=[window]), rows)) if e[2] == "opened"
    }
    assert opened == {("b", 60), ("a", 1500), ("b", 1500)}
