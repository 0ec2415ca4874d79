import json
import re

import pytest

from deploy.grafana.__main__ import FOLDER, files
from streamkm.telemetry.catalogue import Metric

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
