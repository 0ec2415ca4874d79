"""Assembly between the real decoder and the real detector."""

import numpy as np
import pytest

from streamkm.formats.decoder import Decoder
from streamkm.formats.settings import InputSettings
from streamkm.records import Decoded, Feed, Messages, Step
from streamkm.simulate.encode import encode
from streamkm.simulate.fleet import Fleet
from tests.assemble.streams import Row, assembled, by_entity, samples
from tests.streams import pipeline


def alerts(rows, format):
    step = Step([Feed("test/0", Decoded(samples(rows)), True)], final=True)
    return pipeline(input={"format": format}).advance(step).alerts


def baseline(extra, count=5000):
    noise = np.random.default_rng(0).normal(50, 2, (count, 4))
    return [
        Row(
            "web",
            60 * n,
            dict(zip("abcd", noise[n], strict=True)) | {name: each[n] for name, each in extra.items()},
        )
        for n in range(count)
    ]


@pytest.mark.parametrize("step", [1, 60, 3600])
@pytest.mark.parametrize("format", ["influx", "telegraf-json", "otlp", "otlp-json", "prometheus-json"])
def test_the_fleet_gives_the_same_vectors_in_every_format(format, step):
    fleet = Fleet(entities=3, step=step).advance(30)
    messages = Messages.of([payload for _, payload in encode(fleet, format)])
    vectors = assembled(Decoder(InputSettings(format=format)).decode(messages).samples).vectors
    assert by_entity(vectors) == by_entity(assembled(fleet, whole=True).vectors)


@pytest.mark.parametrize("format", ["json", "influx"])
@pytest.mark.parametrize("noise", [0, 30])
@pytest.mark.parametrize(
    ("name", "resets"),
    [("requests_total", [3000]), ("served", [3000]), ("served", [90, 260, *range(900, 930, 5), 3000])],
)
def test_a_counter_that_rises_steadily_and_is_reset_raises_no_alert(format, noise, name, resets):
    total = np.random.default_rng(1).normal(600, noise, 5000).cumsum()
    for row in resets:
        total[row:] -= total[row] - 200
    assert alerts(baseline({name: total}), format) == []


@pytest.mark.parametrize("format", ["json", "influx"])
def test_a_counter_known_by_its_reset_is_watched_as_a_rate(format):
    gains = np.random.default_rng(1).normal(600, 30, 2000)
    gains[1500:1520] = 6000
    total = gains.cumsum()
    total[700:] -= total[700]
    cause = alerts(baseline({"served": total}, 2000), format)[0].causes[0]
    assert (cause.metric, cause.value) == ("rate(served)", pytest.approx(100))


@pytest.mark.parametrize("format", ["json", "influx"])
def test_a_counter_that_speeds_up_is_named_with_its_rate(format):
    gains = np.random.default_rng(1).normal(600, 30, 2000)
    gains[1500:1520] = 6000
    cause = alerts(baseline({"requests_total": gains.cumsum()}, 2000), format)[0].causes[0]
    assert (cause.metric, cause.value, cause.expected) == (
        "requests_total",
        pytest.approx(100),
        pytest.approx(10, 0.1),
    )


@pytest.mark.parametrize("start", [0, 2000])
def test_a_value_that_keeps_rising_does_not_page_for_ever(start):
    used = np.random.default_rng(1).normal(600, 30, 20_000).cumsum()
    events = alerts(baseline({"used": np.maximum(used, used[start])}, 20_000), "json")
    days = [(alert.time.timestamp() - 1767225600) / 86400 for alert in events]
    assert all(day < 4 for day in days)
    assert not events or events[-1].state == "resolved"


def test_an_idle_flush_keeps_each_entity_s_shared_model():
    pipe = pipeline(input={"format": "influx", "model_by": "service"})
    lines = [
        f"cpu,host=pod-{pod},service=s{pod % 2} idle={pod} 1767225600000000000".encode() for pod in range(4)
    ]
    pipe.advance(Step([Feed("test/0", Messages.of(lines), True)], now=1767225600))
    vectors = pipe.advance(Step([Feed("test/0", Messages.of([]), True)], now=1767225700)).vectors
    assert [vectors.model[row] for row in range(4)] == ["service=s0", "service=s1"] * 2
