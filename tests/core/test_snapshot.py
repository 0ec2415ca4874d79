import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamkm.formats.settings import InputSettings
from streamkm.records import Feed, Messages, Step
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet
from streamkm.snapshot import Archive, Part, StateError, pack, unpack
from tests.streams import alerts, interleaved, minutes, noise, pipeline, step, timeline


def whole(pipe, prefix="first-"):
    archive = pipe.checkpoint(prefix)
    parts = archive.take(1 << 40)
    assert archive.done
    return parts


class Numbers:
    """The plainest table."""

    def __init__(self):
        self.values = np.zeros(60, np.int64)

    def save(self, slots):
        return {"values": self.values[slots]}

    def load(self, slots, arrays):
        self.values[slots] = arrays["values"]


@given(st.lists(st.lists(st.lists(st.integers(0, 59), max_size=40), min_size=1, max_size=4), max_size=6))
def test_each_checkpoint_holds_the_moment_it_began_whatever_changes_meanwhile(rounds):
    table, stored = Numbers(), {}
    archive = Archive({"numbers": table})
    for number, changes in enumerate(rounds):
        archive.begin(f"{number}-", {"round": np.array(number)})
        moment = table.values.copy()
        for slots in (np.array(change, np.int64) for change in changes):
            archive.touch("numbers", slots)
            table.values[slots] += 1
            stored.update(archive.take(1))
        stored.update(archive.take(1 << 30))
        stored = {name: stored[name] for name in archive.names}
        assert sum(len(unpack(data).get("slots", ())) for data in stored.values()) <= 2 * 60

        copy = Numbers()
        head, _ = Archive({"numbers": copy}).restore(map(Part._make, stored.items()))
        assert head["round"] == number and (copy.values == moment).all()


@pytest.mark.parametrize("name", ["json", "influx"])
@pytest.mark.parametrize("cut", [0.1, 0.62, 0.7, 0.83])
def test_a_restored_pipeline_goes_on_as_an_unbroken_one(name, cut):
    payloads = [payload for _, payload in encode(Fleet(entities=12).advance(650), name)]
    pieces = np.split(np.array(payloads, object), [int(len(payloads) * share) for share in (cut, cut + 0.01)])
    steps = [Step([Feed("t/0", Messages.of(list(piece)))]) for piece in pieces]
    settings = {"input": InputSettings(format=name)}
    unbroken, restored = pipeline(**settings), pipeline(**settings)
    unbroken.advance(steps[0])
    archive = unbroken.checkpoint("1-")
    expected = [unbroken.advance(later) for later in steps[1:]]
    assert restored.restore(archive.take(1 << 40)) == []
    for later, outcome in zip(steps[1:], expected, strict=True):
        found = restored.advance(later)
        assert found.alerts == outcome.alerts
        np.testing.assert_array_equal(found.scores.score, outcome.scores.score)
    assert expected[-1].alerts


def test_unchanged_models_are_not_written_again():
    pipe = pipeline()
    alerts(pipe, interleaved(*(noise(f"e{i}", minutes(400)) for i in range(100))))
    first = whole(pipe)
    alerts(pipe, noise("e7", minutes(400, 402)))
    second = whole(pipe, "second-")
    assert sum(len(part.data) for part in second) < sum(len(part.data) for part in first) / 10


def test_a_settings_change_keeps_what_is_valid_and_says_what_is_not():
    pipe = pipeline()
    alerts(pipe, noise("a", minutes(500)))
    parts, later = whole(pipe), step(noise("a", minutes(500, 510), seed=1))

    keener = pipeline(detector={"sensitivity": 2}, incidents={"quiet_rows": 3})
    assert keener.restore(parts) == []
    assert np.isfinite(keener.advance(later).scores.score).all()

    shared = pipeline(input={"model_by": "service"})
    assert shared.restore(parts) == ["input.model_by has changed, so all models start anew"]
    assert np.isnan(shared.advance(later).scores.score).all()


def test_adopted_incidents_are_the_open_ones():
    committed, behind = pipeline(), pipeline()
    alerts(committed, noise("a", minutes(1005), faults=[slice(1000, None)]))
    alerts(behind, noise("b", minutes(1005), faults=[slice(1000, None)]))
    behind.adopt(committed.open_alerts())
    events = alerts(behind, interleaved(*(noise(name, minutes(1005, 1050), seed=1) for name in "ab")))
    (ended,) = [alert for alert in events if alert.entity == "a"]
    assert (ended.state, ended.incident) == ("resolved", committed.open_alerts()[0].incident)
    assert [event[2] for event in timeline(events) if event[0] == "b"] in ([], ["opened", "resolved"])


@given(st.data())
def test_damage_is_refused_and_never_misread(data):
    arrays = {"values": np.random.default_rng(0).random(50)}
    packed = pack(arrays)
    at = data.draw(st.integers(0, len(packed) - 1))
    with pytest.raises(StateError, match="damaged"):
        unpack(packed[:at])
    try:
        found = unpack(packed[:at] + bytes([packed[at] ^ 0x40]) + packed[at + 1 :])
    except StateError:
        return
    np.testing.assert_array_equal(found["values"], arrays["values"])


def test_newer_state_is_refused():
    with pytest.raises(StateError, match="format version 2"):
        unpack(b"streamkm\0\0\0\2" + pack({})[12:])
