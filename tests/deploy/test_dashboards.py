import json
import re

import pytest

from deploy.grafana.__main__ import FOLDER, files
from streamkm.telemetry.catalogue import Metric
from tests.deploy.programs import run

PANELS = [
    panel for text in files().values() for panel in json.loads(text)["panels"] if panel["type"] != "row"
]


def test_the_stored_dashboards_are_the_generated_ones():
    stored = {path.name: path.read_text() for path in FOLDER.iterdir()}
    assert stored == files(), "run python -m deploy.grafana"


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_a_panel_is_described_and_keeps_to_the_chosen_deployment(panel):
    assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
    assert panel["datasource"]["uid"] == "${datasource}"
    assert panel["gridPos"]["x"] + panel["gridPos"]["w"] <= 24
    for target in panel["targets"]:
        names = re.findall(r"streamkm_\w+", target["expr"])
        assert {name.removesuffix("_bucket") for name in names} <= {metric.exported for metric in Metric}
        assert not re.search(r'(streamkm|process)_\w+\b(?!\{job="\$job", namespace=~)', target["expr"])


def test_replicas_count_by_their_models_and_other_deployments_not_at_all(tmp_path):
    replicas = {"small": ("ours", 1, 10), "large": ("ours", 3, 2), "standby": ("ours", 0, "_")}
    series = {}
    for instance, (job, warm, inertia) in (replicas | {"stranger": ("theirs", 5, 99)}).items():
        labels = f'job="{job}", instance="{instance}"'
        series[f'streamkm_models{{{labels}, state="warm"}}'] = warm
        series[f"streamkm_inertia{{{labels}}}"] = inertia
    query = next(panel for panel in PANELS if panel["title"] == "Inertia")["targets"][0]["expr"]
    query = query.replace("$job", "ours").replace("$namespace", ".*")
    case = {
        "interval": "1m",
        "input_series": [{"series": name, "values": str(value)} for name, value in series.items()],
        "promql_expr_test": [
            {"expr": query, "eval_time": "0s", "exp_samples": [{"labels": "{}", "value": 4}]}
        ],
    }
    (tmp_path / "case.json").write_text(json.dumps({"tests": [case]}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "case.json").stdout
