import re
from pathlib import Path

import yaml

from streamkm.telemetry.catalogue import FAULTS, Metric
from tests.deploy.programs import ROOT, RULES, run

CASES = Path(__file__).with_name("rules.yaml")
ALERTS = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]
RUNBOOK = ROOT / "docs/runbook.md"


def test_promtool_passes_every_case():
    assert "SUCCESS" in run("promtool", "test", "rules", CASES).stdout


def test_each_rule_has_a_case_where_it_fires():
    cases = [case for test in yaml.safe_load(CASES.read_text())["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == {rule["alert"] for rule in ALERTS}


def test_rules_name_only_metrics_that_exist():
    assert set(re.findall(r"streamkm_\w+", RULES.read_text())) <= {metric.exported for metric in Metric}


def test_the_runbook_covers_each_rule_and_each_fault():
    runbook = RUNBOOK.read_text()
    for rule in ALERTS:
        assert f"\n### {rule['alert']}\n" in runbook
        assert rule["annotations"]["runbook_url"] == f"docs/runbook.md#{rule['alert'].lower()}"
    assert set(re.findall(r"^\| `(\w+)` \|", runbook, re.MULTILINE)) == set(FAULTS)


def test_every_fault_that_the_daemon_counts_starts_at_zero():
    source = "".join(path.read_text() for path in (ROOT / "streamkm").rglob("*.py"))
    assert {"gap", "fenced"} < set(re.findall(r'(?:_fault\(|\.faults\[)\s*"(\w+)"', source)) <= set(FAULTS)
