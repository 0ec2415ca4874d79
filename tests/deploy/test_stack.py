"""The daemon, started as compose and the chart start it, with real Kafka, Prometheus and Alertmanager."""

import json
import math
import os
import re
import time
from types import SimpleNamespace

import pytest
import yaml

from deploy.grafana.__main__ import FOLDER
from tests.broker import free_port
from tests.deploy.programs import ROOT, RULES, AlertmanagerServer, answers, get, prometheus, run, serving
from tests.deploy.test_chart import pod, render
from tests.fixtures_kafka import STREAMKM, create, produce, streamkm, until


@pytest.fixture(scope="module")
def services():
    resolved = run("docker-compose", "-f", ROOT / "docker-compose.yml", "config", "--format", "json")
    return json.loads(resolved.stdout)["services"]


def relocated(text, places):
    """Swap a container's addresses and paths for those of this test."""
    for theirs, ours in places.items():
        assert theirs in text
        text = text.replace(theirs, str(ours))
    return text


def started(arguments, log, url, env):
    command, env = [*STREAMKM, *arguments], {**os.environ, **env}
    return serving(command, log, lambda: answers(f"{url}/readyz"), env)


def test_compose_pins_checks_and_confines_every_service(services):
    assert set(services) == {"kafka", "fleet", "streamkm", "prometheus", "alertmanager", "grafana"}
    for service in services.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert ("healthcheck" in service) == ("ports" in service)
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        for volume in service.get("volumes", ()):
            assert volume["read_only"] and (ROOT / volume["source"]).exists()


@pytest.fixture(scope="module")
def stack(services, broker, tmp_path_factory):
    """The compose stack with a standby, but without Grafana or the fleet's live rows."""
    folder, topic = tmp_path_factory.mktemp("stack"), f"stack-{time.time_ns()}"
    alertmanager, replicas = AlertmanagerServer(folder), [f"127.0.0.1:{free_port()}" for _ in range(2)]

    def mounted(service, places):
        (folder / service).write_text(
            relocated((ROOT / services[service]["volumes"][0]["source"]).read_text(), places)
        )
        return folder / service

    places = {"kafka:19092": broker, "topics: metrics": f"topics: {topic}", "0.0.0.0:9465": "127.0.0.1:0"}
    config = mounted("streamkm", places | {"alertmanager:9093": alertmanager.address})
    places = {'"streamkm:9464"': json.dumps(replicas)[1:-1], "alertmanager:9093": alertmanager.address}
    scraping = mounted("prometheus", places | {"rules.yaml": RULES, ": 5s": ": 500ms", ": 15s": ": 500ms"})

    def replica(address):
        mount = {services["streamkm"]["volumes"][0]["target"]: config}
        command = relocated(" ".join(services["streamkm"]["command"]), mount).split()
        env = {"STREAMKM_TELEMETRY__LISTEN": address, "STREAMKM_OUTPUT__ALERTS_TOPIC": f"{topic}-alerts"}
        return started(command, folder / f"{address}.log", f"http://{address}", env)

    places = {"kafka:19092": broker, "--topic metrics": f"--topic {topic}", "--live": ""}
    fleet = streamkm(*relocated(" ".join(services["fleet"]["command"]), places).split())
    assert fleet.returncode == 0, fleet.stderr
    with alertmanager.running(), replica(replicas[0]), replica(replicas[1]), prometheus(scraping) as ask:

        def values(query):
            return [float(series["value"][1]) for series in ask("query", query=query)["result"]]

        until(lambda: values("sum(streamkm_ready) == 2 and sum(streamkm_consumer_lag_messages) == 0"))
        yield SimpleNamespace(
            ask=ask, values=values, alertmanager=alertmanager, topic=topic, replicas=replicas
        )


def rows(entity, first, count, cpu=50):
    """Messages a second apart, with a regular wobble."""
    for second in range(first, first + count):
        metrics = {"cpu": cpu + math.sin(second), "rps": 200 + math.sin(1.7 * second)}
        yield (
            entity.encode(),
            json.dumps({"entity": entity, "timestamp": second, "metrics": metrics}).encode(),
        )


def test_of_the_history_only_incidents_that_are_still_open_page(stack):
    until(lambda: [len(stack.alertmanager.firing())] == stack.values("sum(streamkm_open_incidents) > 0"))
    assert stack.values('sum(streamkm_alerts_total{state="resolved"})')[0] > 50
    heard = get(f"{stack.alertmanager.url}/metrics")
    resolved = re.search(r'alerts_received_total\{status="resolved",version="v2"\} (\d+)', heard)
    assert not resolved or int(resolved[1]) < 10  # those of the history's last minutes


def test_a_healthy_run_passes_promtool_and_sets_off_no_rule(stack):
    for address in stack.replicas:
        run("promtool", "check", "metrics", text=get(f"http://{address}/metrics"))
    assert sorted(stack.values("streamkm_shards")) == [0, 1]

    def rules():
        return [(rule["health"], rule["state"]) for rule in stack.ask("rules")["groups"][0]["rules"]]

    count = len(yaml.safe_load(RULES.read_text())["groups"][0]["rules"])
    until(lambda: rules() == [("ok", "inactive")] * count, timeout=30)


def test_every_dashboard_query_returns_data(stack, broker):
    until(lambda: stack.values("count_over_time(streamkm_messages_total[1m]) > 1"))
    entity = stack.ask("label/entity/values")[0]
    variables = {"$job": "streamkm", "$namespace": ".*", "$entity": entity}
    variables |= {"$__rate_interval": "1m", "$__range": "1m", "$__interval": "1s"}
    queries = set()
    for path in FOLDER.iterdir():
        dashboard = json.loads(
            re.sub(r"\$\w+", lambda name: variables.get(name[0], name[0]), path.read_text())
        )
        queries |= {target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())}
        for variable in dashboard["templating"]["list"][1:]:
            series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert label == "namespace" or stack.ask(f"label/{label}/values", **{"match[]": series})
            assert stack.values(series)

    deadline = time.monotonic() + 60
    while queries := {query for query in queries if not any(map(math.isfinite, stack.values(query)))}:
        assert time.monotonic() < deadline, f"no data for {queries}"
        scored, late = rows("web-1", int(time.time()), 1), rows("web-1", int(time.time()) - 30, 1)
        produce(broker, stack.topic, [*scored, *late, (None, b"junk")])
        time.sleep(0.5)


def test_an_incident_appears_and_resolves_in_alertmanager(stack, broker):
    def firing():
        return [alert for alert in stack.alertmanager.firing() if alert["labels"]["entity"] == "probe"]

    now = int(time.time())
    produce(broker, stack.topic, [*rows("probe", now - 900, 700), *rows("probe", now - 200, 5, cpu=500)])
    (alert,) = until(firing)
    assert alert["labels"]["alertname"] == "StreamkmAnomaly"
    assert re.match(r"probe: cpu is (499|500|501) ", alert["annotations"]["summary"])
    produce(broker, stack.topic, rows("probe", now - 195, 195))
    until(lambda: not firing())


def test_the_daemon_starts_as_the_chart_starts_it(broker, topic, tmp_path):
    config = {"kafka": {"bootstrap_servers": [broker]}, "input": {"topics": [topic]}}
    objects = render(
        {"config": config | {"output": {"alerts_topic": f"{topic}-alerts"}}, "exposeStatusPage": True}
    )
    (container,) = pod(objects)["spec"]["containers"]
    for name, text in objects["ConfigMap"]["data"].items():
        (tmp_path / name).write_text(text)
    command = relocated(
        " ".join(container["args"]), {container["volumeMounts"][0]["mountPath"]: tmp_path}
    ).split()
    ports = {
        port["name"]: (f"0.0.0.0:{port['containerPort']}", f"127.0.0.1:{free_port()}")
        for port in container["ports"]
    }
    env = {item["name"]: dict(ports.values())[item["value"]] for item in container["env"]}

    create(broker, topic)
    produce(broker, topic, rows("web-1", int(time.time()) - 5, 5))
    with started(command, tmp_path / "log", f"http://{ports['metrics'][1]}", env) as daemon:
        for probe in "startupProbe", "livenessProbe", "readinessProbe":
            check = container[probe]["httpGet"]
            assert get(f"http://{ports[check['port']][1]}{check['path']}") == "ok\n"
        until(lambda: "streamkm_entity_cap_ratio 5e-05\n" in get(f"http://{ports['metrics'][1]}/metrics"))
        assert answers(f"http://{ports['status'][1]}/")
        daemon.terminate()
        assert daemon.wait(pod(objects)["spec"]["terminationGracePeriodSeconds"]) == 0


def test_the_demo_exports_the_health_of_its_models(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    arguments = ["demo", "--listen", url.removeprefix("http://")]
    with started(arguments, tmp_path / "log", url, {"STREAMKM_STATUS__LISTEN": "127.0.0.1:0"}):
        wanted = {"streamkm_inertia", "streamkm_cluster_size", "streamkm_drift"}
        until(lambda: wanted <= set(re.findall(r"^\w+", get(f"{url}/metrics"), re.MULTILINE)))
        run("promtool", "check", "metrics", text=get(f"{url}/metrics"))
