"""The status page and the report, in headless Chromium."""

import json
import shutil
import urllib.request
from threading import Event
from urllib.error import HTTPError

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from streamkm import runner
from streamkm.cli import main
from streamkm.errors import UserError
from streamkm.records import Vitals
from streamkm.rows import Labels, Samples, Series
from streamkm.web.history import Batch, Ring
from streamkm.web.settings import StatusSettings
from streamkm.web.status import Status
from tests.streams import SERIES, START, interleaved, minutes, noise, pipeline, step

HOSTILE = "</script><img src=x onerror=alert(1)>&#{report}+ é"


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A page that must end with no script error, no dialog and no request to another place."""
    page, troubles = browser.new_page(viewport={"width": 1400, "height": 1000}), []
    page.on("pageerror", troubles.append)
    page.on("dialog", troubles.append)
    page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
    local = ("file:", "data:", "http://127.0.0.1:")
    page.on("request", lambda request: request.url.startswith(local) or troubles.append(request.url))
    yield page
    page.close()
    assert not troubles


def rows():
    return interleaved(
        noise("web-1", minutes(1100), faults=[slice(900, 915)]),
        noise(HOSTILE, minutes(1100), faults=[slice(1090, None)]),
        noise("young", minutes(1080, 1100)),
    )


@pytest.fixture
def served():
    with Status(StatusSettings(listen="127.0.0.1:0")) as status:
        pipe = pipeline()
        runner.run(runner.Local(pipe, [step(rows())]), [status], Vitals(), Event())
        yield f"http://{status.address}", lambda more: status.observe(pipe.advance(step(more)))


def get(url, **options):
    with urllib.request.urlopen(urllib.request.Request(url, **options)) as response:
        return json.load(response)


def section(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def visit_the_hostile_entity(page):
    section(page, "Entities").get_by_role("link", name="onerror").click()
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(section(page, "Score against threshold").locator("canvas")).to_be_visible()
    expect(section(page, "Metrics against expected").locator("h3").first).to_have_text("disk_wait")
    modes = section(page, "Operating modes").locator("tbody tr").count()
    assert modes and section(page, "Map").locator("polygon").count() == modes
    expect(section(page, "Incidents")).to_contain_text(f"{HOSTILE}: disk_wait is")
    assert not page.locator("img").count()


def test_the_status_page_shows_incidents_entities_and_models(page, served):
    url, feed = served
    page.goto(url)
    expect(page.locator("#scope")).to_contain_text("shard 0 on this replica")
    expect(section(page, "Open incidents")).to_contain_text(HOSTILE)
    expect(section(page, "Resolved incidents")).to_contain_text("web-1: disk_wait is")
    page.get_by_role("searchbox").fill("YOU")
    expect(section(page, "Entities").locator("tbody tr")).to_have_count(1)
    expect(section(page, "Entities").locator("tbody tr")).to_contain_text("warming")
    page.get_by_role("link", name="young").click()
    expect(section(page, "Operating modes")).to_contain_text("warming up")
    page.go_back()
    page.get_by_role("searchbox").fill("")
    visit_the_hostile_entity(page)

    page.mouse.move(0, 0)
    feed(noise(HOSTILE, minutes(1100, 1130), seed=1))
    expect(section(page, "Incidents")).not_to_contain_text("still open")


def test_a_large_fleet_is_listed_a_page_at_a_time(page, served):
    url, feed = served
    names = [f"pod-{i}" for i in range(90_000)]
    feed(
        Samples.dense(Labels.of(names), np.full(len(names), START + 66000), SERIES, np.ones((len(names), 4)))
    )
    page.goto(url)
    page.get_by_role("button", name="Next").click()
    expect(section(page, "Entities")).to_contain_text("51 to 100 of 90,003")
    assert [item["name"] for item in get(f"{url}/api/entities?q=pod-8999")["items"]][:2] == [
        "pod-8999",
        "pod-89990",
    ]


def test_the_api_gives_values_beside_what_was_expected(served):
    entity = get(f"{served[0]}/api/entity?name=web-1")
    metric = entity["metrics"][0]
    at = metric["time"].index(START + 900 * 60)
    assert (metric["name"], metric["cause"], entity["state"]) == ("disk_wait", True, "normal")
    assert (metric["value"][at], metric["expected"][at]) == pytest.approx((90, 50), abs=8)
    assert entity["scores"]["score"][at] > entity["scores"]["threshold"][at]


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("/api/entity?name=absent", {}, 404),
        ("/api/entities?offset=-1", {}, 400),
        ("/static/../page.py", {}, 404),
        ("/api/overview", {"method": "POST"}, 405),
        ("/api/overview", {"headers": {"Host": "elsewhere.example"}}, 403),
    ],
)
def test_the_api_refuses_with_a_reason(served, path, options, status):
    with pytest.raises(HTTPError) as caught:
        get(served[0] + path, **options)
    assert caught.value.code == status and json.load(caught.value)["error"]


def test_only_the_default_port_gives_way():
    with Status(StatusSettings()) as first, Status(StatusSettings()) as second:
        assert first.address != second.address
        with pytest.raises(UserError, match="cannot listen"), Status(StatusSettings(listen=second.address)):
            pass


def test_history_keeps_only_the_latest_rows():
    outcome, ring = pipeline().advance(step(rows())), Ring(points=100, cells=250)
    vectors = outcome.vectors
    batch = Batch.of(vectors, outcome.scores, vectors.entity.codes.astype(np.int64), vectors.metric.codes)
    for part in np.array_split(np.arange(len(vectors)), 7):
        ring.add(batch, part)
    points, cells = ring.read()
    assert points["time"].tolist() == vectors.time[-100:].tolist()
    assert cells["value"].tolist() == vectors.value[-250:].tolist()
    assert ring.read(2).points["time"].tolist() == minutes(1080, 1100).tolist()


def test_new_metrics_are_charted_however_many_have_come_and_gone(monkeypatch):
    monkeypatch.setattr("streamkm.web.status._METRIC_NAMES", 40)
    monkeypatch.setattr("streamkm.web.status._HISTORY", 10)
    steps = (
        step(
            Samples.dense(Labels.of(["a"]), minutes(i, i + 1), [Series(f"job_{i}")], np.full((1, 1), 1.0 * i))
        )
        for i in range(100)
    )
    with Status(StatusSettings(listen="127.0.0.1:0")) as status:
        runner.run(runner.Local(pipeline(), steps), [status], Vitals(), Event())
        charts = get(f"http://{status.address}/api/entity?name=a")["metrics"]
    assert len(charts) == 6 and all(chart["name"] == f"job_{chart['value'][0]:.0f}" for chart in charts)


def test_modes_have_the_digits_that_tell_them_apart(page, tmp_path):
    values = np.random.default_rng(0).normal(99.99, 0.001, 400)
    lines = (f"{time},{value}\n" for time, value in zip(minutes(400), values, strict=True))
    (tmp_path / "in.csv").write_text("timestamp,availability\n" + "".join(lines))
    assert main(["replay", str(tmp_path / "in.csv"), "--report", str(tmp_path / "out.html")]) == 0
    page.goto(f"{(tmp_path / 'out.html').as_uri()}#entity=default")
    expect(section(page, "Operating modes").locator("td:last-child").first).to_contain_text("99.9")


def test_the_report_is_one_file_with_the_same_views_and_the_sweep(page, tmp_path):
    given = interleaved(rows(), noise("long", minutes(-9000, 1100), faults=[[5000]]))
    lines = ["timestamp,entity,cpu,disk_wait,errors,rps,label"]
    for row, values in enumerate(given.value.reshape(-1, 4).tolist()):
        lines.append(",".join(map(str, [given.time[row], given.entity[row], *values, int(values[1] > 70)])))
    (tmp_path / "in.csv").write_text("\n".join(lines))
    report = tmp_path / "out.html"
    assert main(["replay", str(tmp_path / "in.csv"), "--report", str(report), "--label-column", "label"]) == 0

    page.goto(report.as_uri())
    expect(section(page, "Incidents a week").locator("canvas")).to_be_visible()
    expect(section(page, "Against your labels")).to_contain_text("recall")
    expect(section(page, "Detection figures")).to_contain_text("alarm_f1")
    visit_the_hostile_entity(page)
    data = json.loads(page.locator("#report").text_content())
    (long,) = [entity["scores"] for entity in data["entities"] if entity["name"] == "long"]
    assert len(long["time"]) < 10_000 and START - 4000 * 60 in long["time"]
