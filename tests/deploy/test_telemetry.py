"""/metrics, /healthz and /readyz, over real pipelines."""

import re
import time
import urllib.error
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from streamkm.pipeline import Pipeline, PipelineSettings
from streamkm.records import Decoded, Feed, Messages, Step, Vitals
from streamkm.rows import Labels, Samples, Series
from streamkm.simulate.fleet import Fleet
from streamkm.telemetry.catalogue import Metric
from streamkm.telemetry.observer import Telemetry
from streamkm.telemetry.settings import TelemetrySettings
from tests.deploy.programs import ROOT, RULES, get, run

START = 1767225600.0
SERIES = [Series(name) for name in "abcd"]


class Replica:
    """Telemetry, with shards that are fed noise around 50."""

    def __init__(self, **settings):
        self.vitals = Vitals()
        self.telemetry = Telemetry(TelemetrySettings(listen="127.0.0.1:0", **settings), self.vitals)
        self.pipelines = {}
        self.time = START
        self._random = np.random.default_rng(0)

    def gain(self, shard=0, **settings):
        self.pipelines[shard] = Pipeline(PipelineSettings(**settings), timer=time.process_time)
        self.telemetry.attach(shard, self.pipelines[shard])
        return self.pipelines[shard]

    def take(self, data, shard=0):
        outcome = self.pipelines[shard].advance(Step([Feed("metrics/0", data, True)], shard=shard))
        self.telemetry.observe(outcome)
        return outcome

    def feed(self, names, rows, raised=None, shard=0, step=60):
        """Rows for each name; `raised` maps names to what their first metric gains."""
        values = self._random.normal(50, 2, (rows, len(names), len(SERIES)))
        values[..., 0] += [(raised or {}).get(name, 0) for name in names]
        entity = Labels(np.tile(np.arange(len(names), dtype=np.int32), rows), names)
        times = (self.time + step * np.arange(rows)).repeat(len(names))
        self.time += step * rows
        return self.take(
            Decoded(Samples.dense(entity, times, SERIES, values.reshape(-1, len(SERIES)))), shard
        )

    def get(self, path):
        try:
            return 200, get(f"http://{self.telemetry.address}{path}")
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def scrape(self):
        """{name without the prefix: {label values, by label name: value}}; without labels, the value."""
        found = {}
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for name, labels, value, *_ in family.samples:
                name, key = name.removeprefix("streamkm_"), tuple(labels[label] for label in sorted(labels))
                if key:
                    found.setdefault(name, {})[key[0] if len(key) == 1 else key] = value
                else:
                    found[name] = value
        return found


@pytest.fixture
def start():
    with ExitStack() as stack:

        def start(**settings):
            replica = Replica(**settings)
            stack.enter_context(replica.telemetry)
            return replica

        yield start


def hosts(count, prefix="host"):
    return [f"{prefix}-{number}" for number in range(count)]


def test_every_listed_metric_is_exported_and_promtool_approves(start):
    replica, odd = start(), 'wéb "1"\\\n{x}'
    run("promtool", "check", "metrics", text=replica.get("/metrics")[1])
    replica.gain()
    replica.vitals.lag, replica.vitals.checkpoint_time = {"metrics/0": 7}, START
    replica.feed([odd, "plain"], 600)
    replica.feed([odd, "plain"], 3, {odd: 40})
    replica.take(Messages.of([b"junk", b'{"entity": "plain", "timestamp": 1767225600, "metrics": {"a": 1}}']))
    run("promtool", "check", "metrics", text=replica.get("/metrics")[1])
    found = replica.scrape()
    names = {re.sub("_(bucket|count|sum)$", "", name) for name in found if not name.startswith("process_")}
    assert names == {metric.name.lower() for metric in Metric}
    assert set(found["entity_score"]) == {odd, "plain"}
    assert found["consumer_lag_messages"] == {("0", "metrics"): 7}
    assert (found["rejects_total"], found["dropped_total"]) == ({"malformed": 1}, {"late": 1})


def test_the_docs_list_the_metrics():
    rows = [
        f"| `{m.exported}` | {m.kind} | {', '.join(f'`{label}`' for label in m.labels)} | {m.meaning} |"
        for m in Metric
    ]
    assert re.findall(r"^\| `streamkm_.*", (ROOT / "docs/metrics.md").read_text(), re.MULTILINE) == rows


def test_the_figures_are_those_of_the_pipeline(start):
    replica, names = start(), hosts(5)
    pipeline = replica.gain()
    outcomes = [replica.feed(names, 700), replica.feed([*names[:4], "new"], 8, {"host-1": 60})]
    found, health = replica.scrape(), pipeline.models.health(np.arange(5))
    assert found["entities"] == {"warming": 1, "normal": 3, "anomalous": 1, "silent": 1}
    assert found["models"] == {"warming": 1, "warm": 5}
    assert sum(found["open_incidents"].values()) == len(found["entity_incident"]) == 2
    assert found["alerts_total"]["anomaly", "opened"] == found["alerts_total"]["silence", "opened"] == 1
    assert found["inertia"] == pytest.approx(health.inertia.mean())
    assert found["inertia_median"] == pytest.approx(np.median(health.inertia))
    assert found["drift"] == pytest.approx({"movement": health.movement.mean(), "shift": health.shift.mean()})
    assert found["cluster_size"]["01"] == pytest.approx(health.sizes.max(axis=1).mean())
    assert sum(found["cluster_size"].values()) == pytest.approx(1)
    assert found["entity_inertia"] == pytest.approx(dict(zip(names, health.inertia, strict=True)))
    assert found["entity_score"]["host-1"] == outcomes[1].scores.score[-4]
    assert found["messages_total"] == found["vectors_total"] == 5 * 708
    assert found["refits_total"] == pipeline.models.refits > 0
    scored = sum(np.isfinite(outcome.scores.score).sum() for outcome in outcomes)
    flagged = sum(outcome.scores.anomalous.sum() for outcome in outcomes)
    assert (found["score_ratio_count"], found["score_ratio_bucket"]["1.0"]) == (scored, scored - flagged)


def test_inertia_and_drift_rise_when_the_fleet_moves(start):
    replica, names = start(), hosts(5)
    replica.gain()
    replica.feed(names, 1500)
    before = replica.scrape()
    replica.feed(names, 200, dict.fromkeys(names, 30))
    after = replica.scrape()
    assert after["inertia"] > 1.5 * before["inertia"]
    assert after["drift"]["shift"] > 1.5 * before["drift"]["shift"]


def test_the_drift_rule_lies_between_a_daily_rhythm_and_a_real_change(start):
    replica, fleet = start(), Fleet(entities=8)
    replica.gain()

    def highest(hours, scale):
        drifts = []
        for _ in range(hours // 2):
            rows = fleet.advance(120)
            replica.take(Decoded(replace(rows, value=scale * rows.value)))
            drifts.append(replica.scrape().get("drift", {}))
        return {kind: max(drift.get(kind, 0) for drift in drifts) for kind in ("movement", "shift")}

    healthy, changed = highest(96, 1), highest(24, 1.5)
    limits = re.findall(r'streamkm_drift\{.*?kind="(\w+)".*?> ([\d.]+)', RULES.read_text(), re.DOTALL)
    assert len(limits) == 2
    for kind, limit in limits:
        assert healthy[kind] < float(limit) < changed[kind]


def test_a_shard_takes_its_series_with_it_but_no_counter_falls(start):
    replica = start()
    for shard in 0, 1:
        replica.gain(shard)
        replica.feed(hosts(3, f"s{shard}"), 600, shard=shard)
    both = replica.scrape()
    replica.telemetry.detach(0)
    one = replica.scrape()
    assert (both["entities"]["normal"], one["entities"]["normal"]) == (6, 3)
    assert set(one["entity_score"]) == set(hosts(3, "s1"))
    replica.telemetry.detach(1)
    standby = replica.scrape()
    assert not {"inertia", "drift", "cluster_size", "warmup_ratio", "entity_score"} & set(standby)
    replica.telemetry.attach(0, replica.pipelines[0])
    replica.feed(hosts(3, "s0"), 0)
    assert standby["refits_total"] == replica.scrape()["refits_total"] == both["refits_total"] > 0


def test_only_incidents_change_which_entities_have_series(start):
    replica, names = start(top_entities=3), hosts(30)
    replica.gain()
    replica.feed(names, 600)
    shown = set(replica.scrape()["entity_score"])
    for _ in range(5):
        replica.feed(names, 1)
        assert set(replica.scrape()["entity_score"]) == shown

    brief, *others = sorted(set(names) - shown)
    replica.feed(names, 2, {brief: 40})
    replica.feed(names, 40)
    found = replica.scrape()
    assert brief in found["entity_score"] and "entity_incident" not in found

    raised = dict(zip(others, [30, 3000, 30, 3000, 30, 3000, 30], strict=False))
    replica.feed(names, 3, raised)
    assert set(replica.scrape()["entity_score"]) == {name for name in raised if raised[name] == 3000}


def test_pinned_entities_always_have_series_up_to_a_bound(start):
    replica = start(top_entities=0, pinned="db[1], web-*", max_pinned=3)
    replica.gain()
    replica.feed(["db1", "db[1]", "my-web-1", *hosts(9, "web")], 5)
    assert set(replica.scrape()["entity_warmup_ratio"]) == {"db[1]", "web-0", "web-1"}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 2), st.sets(st.sampled_from(hosts(8)), min_size=1)), max_size=6))
def test_no_series_repeats_even_if_an_entity_is_on_two_shards(steps):
    replica = Replica(top_entities=2, pinned="host-0")
    for shard in range(3):
        replica.gain(shard)
    for shard, names in steps:
        replica.feed(sorted(names), 150, shard=shard)
        samples = [sample for family in replica.telemetry.collect() for sample in family.samples]
        assert len({(sample.name, *sample.labels.values()) for sample in samples}) == len(samples)
        assert 1 <= len({sample.labels["entity"] for sample in samples if "entity" in sample.labels}) <= 3


def test_one_off_names_leave_the_page_bounded(start):
    replica, steady = start(), hosts(100)
    replica.gain()
    replica.feed(steady, 400)
    lines = replica.get("/metrics")[1].count("\n")
    for burst in range(10):
        replica.feed(steady + hosts(20_000, f"job{burst}"), 1)
    found = replica.scrape()
    assert replica.get("/metrics")[1].count("\n") < 1.1 * lines
    assert found["models"]["warm"] == 100 and found["entity_cap_ratio"] == 1
    assert len(found["entity_score"]) == 20 and found["dropped_total"]["entity_cap"] > 0


def test_the_warm_up_of_hourly_entities_is_visible(start):
    replica, names = start(), hosts(900)
    replica.gain()
    progress = []
    for _ in range(3):
        replica.feed(names, 12, step=3600)
        found = replica.scrape()
        assert found["entities"]["warming"] == 900
        progress.append(found["warmup_ratio"])
    assert 0 < progress[0] < progress[1] < progress[2] < 1
    assert list(found["entity_warmup_ratio"].values()) == pytest.approx([progress[2]] * 20)


def test_a_scrape_is_answered_while_thousands_of_refits_hold_the_shard(start, monkeypatch):
    replica, names = start(), hosts(5000)
    pipeline = replica.gain()
    replica.feed(names, 1)
    before, during, process = replica.scrape(), [], pipeline.models.process

    def refit_and_be_scraped(*arguments):
        scores = process(*arguments)
        during.extend([pipeline.lock.locked(), replica.get("/healthz")[0], replica.scrape()["entities"]])
        return scores

    monkeypatch.setattr(pipeline.models, "process", refit_and_be_scraped)
    replica.feed(names, 256)
    assert during == [True, 200, before["entities"]]
    assert replica.scrape()["refits_total"] >= 5000


def test_health_follows_the_loop_and_readiness_says_why_not(start):
    replica = start()
    assert [replica.get(path) for path in ("/healthz", "/readyz")] == [(200, "ok\n"), (503, "starting\n")]
    replica.vitals.unready = ""
    assert (replica.get("/readyz")[0], replica.scrape()["ready"]) == (200, 1)
    assert replica.get("/")[0] == 404

    stuck = start(stuck_after="1ms")
    stuck.vitals.unready = ""
    time.sleep(0.01)
    assert stuck.get("/healthz")[0] == stuck.get("/readyz")[0] == 503
    assert "no progress" in stuck.get("/healthz")[1] and stuck.scrape()["stall_seconds"] >= 0.01
    stuck.vitals.beat = time.monotonic() + 3600
    assert stuck.get("/healthz")[0] == 200
