"""The Helm chart, against helm and a real Kubernetes API server."""

import json
import secrets
import ssl
import urllib.error
import urllib.request
from contextlib import suppress

import pytest
import yaml

from streamkm.kafka.settings import DeliverySettings
from tests.broker import free_port
from tests.deploy.programs import CHART, answers, program, run, serving
from tests.fixtures_kafka import until

EVERYTHING = {
    "config": {
        "input": {"keyed_by_entity": True},
        "kafka": {
            "sasl_mechanism": "SCRAM-SHA-512",
            "sasl_username": "streamkm",
            "sasl_password_file": "/etc/streamkm/secrets/password",
        },
    },
    "existingSecret": "kafka-user",
    "env": [{"name": "STREAMKM_LOG__LEVEL", "value": "debug"}],
    "envFrom": [{"secretRef": {"name": "more"}}],
    "exposeStatusPage": True,
    "autoscaling": {"enabled": True, "lagPerReplica": 5_000_000},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {
        "enabled": True,
        "labels": {"release": "prometheus"},
        "runbookUrl": "https://wiki/skm",
    },
    "dashboards": {"enabled": True, "annotations": {"grafana_folder": "streamkm"}},
    "imagePullSecrets": [{"name": "registry"}],
    "serviceAccountName": "msk",
    "podLabels": {"team": "sre"},
    "podAnnotations": {"note": "yes"},
    "nodeSelector": {"pool": "tools"},
    "tolerations": [{"key": "tools", "operator": "Exists"}],
}


def helm(*arguments, values, **options):
    return run("helm", *arguments, CHART, "-n", "watch", "-f", "-", text=json.dumps(values), **options)


def render(values):
    """The chart's objects, by kind; the dashboards' ConfigMap goes by `dashboards`."""
    objects = filter(None, yaml.safe_load_all(helm("template", "prod", values=values).stdout))
    return {
        "dashboards" if "dashboards" in item["metadata"]["name"] else item["kind"]: item for item in objects
    }


def pod(objects):
    return objects["Deployment"]["spec"]["template"]


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_strict_lint(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", values=values).stdout


def test_the_status_page_is_not_exposed_by_default():
    objects = render({})
    assert set(objects) == {"ConfigMap", "Deployment", "PodDisruptionBudget", "Service"}
    assert "9465" not in json.dumps(objects)


def test_a_config_change_restarts_the_pods_and_another_change_does_not():
    assert pod(render({"config": {"detector": {"sensitivity": 2}}})) != pod(render({}))
    assert pod(render({"replicas": 3})) == pod(render({}))


def test_a_pod_has_time_for_its_last_checkpoint():
    def grace(**values):
        return pod(render(values))["spec"]["terminationGracePeriodSeconds"]

    assert grace() > DeliverySettings().shutdown_timeout
    assert grace(terminationGracePeriodSeconds=120) == 120


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replicaCount": 3}, "replicaCount"),
        ({"replicas": "two"}, "replicas"),
        ({"autoscaling": {"enabled": True}}, "keyed_by_entity"),
        ({"config": {"status": {"listen": "0.0.0.0:9465"}}}, "exposeStatusPage"),
        ({"config": {"kafka": {"sasl_password": "hunter2"}}}, "existingSecret"),
        ({"config": {"input": {"registry": {"password": "hunter2"}}}}, "existingSecret"),
        ({"config": {"alertmanager": {"urls": ["https://me:hunter2@alerts"]}}}, "secretKeyRef"),
    ],
)
def test_a_mistake_in_the_values_is_named(values, complaint):
    result = helm("template", "prod", values=values, check=False)
    assert result.returncode and complaint in result.stderr
    assert "hunter2" not in result.stdout + result.stderr


def test_the_rules_select_this_release_alone(tmp_path):
    objects = render(EVERYTHING)
    rules = objects["PrometheusRule"]["spec"]
    (tmp_path / "rules.json").write_text(json.dumps(rules))
    run("promtool", "check", "rules", tmp_path / "rules.json")
    job = objects["Service"]["metadata"]["name"]  # as the Prometheus Operator names it
    for rule in rules["groups"][0]["rules"]:
        assert rule["expr"].count("{") == rule["expr"].count(f'{{job="{job}", namespace="watch"') > 0
        assert rule["annotations"]["runbook_url"].startswith("https://wiki/skm#")


def test_the_sidecar_gets_the_dashboards_unchanged():
    given = {name: json.loads(text) for name, text in render(EVERYTHING)["dashboards"]["data"].items()}
    stored = (CHART / "files/dashboards").iterdir()
    assert given == {f"streamkm-{path.name}": json.loads(path.read_text()) for path in stored}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """An API server without nodes: yields a function that calls it, and helm's environment for it."""
    folder, token, port = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), free_port()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    etcd = [program("etcd"), f"--data-dir={folder}/etcd", f"--initial-cluster=default={peers}"]
    etcd += [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    etcd += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
    run("openssl", "genrsa", "-out", folder / "key", 2048)
    (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
    server = [program("kube-apiserver"), f"--etcd-servers={clients}", f"--cert-dir={folder}"]
    server += ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", f"--secure-port={port}"]
    server += ["--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount"]
    server += [f"--service-account-key-file={folder}/key", f"--service-account-signing-key-file={folder}/key"]
    server += ["--service-account-issuer=test", f"--token-auth-file={folder}/tokens"]
    url, certificate = f"https://127.0.0.1:{port}", folder / "apiserver.crt"

    def call(path, body=None):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = urllib.request.Request(url + path, body and json.dumps(body).encode(), headers)
        with urllib.request.urlopen(
            request, context=ssl.create_default_context(cafile=certificate)
        ) as answer:
            return answer.read().decode()

    def ready(path="/readyz"):
        with suppress(OSError):
            return call(path)

    with (
        serving(etcd, folder / "etcd.log", lambda: answers(f"{clients}/health")),
        serving(server, folder / "server.log", ready),
    ):
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        call("/api/v1/namespaces", {"metadata": {"name": "watch", "labels": labels}})
        for kind in "ServiceMonitor", "PrometheusRule":
            call("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition(kind))
            until(lambda kind=kind: kind in (ready("/apis/monitoring.coreos.com/v1") or ""))
        env = {"HELM_KUBEAPISERVER": url, "HELM_KUBETOKEN": token, "HELM_KUBECAFILE": str(certificate)}
        yield call, {**env, "HOME": str(folder)}


def definition(kind):
    """One of the Prometheus Operator's kinds, with any spec."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    names = {"kind": kind, "plural": plural}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": versions}
    return {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}


def admit(call, template):
    """Have the API server judge a pod, strictly, and by the restricted security standard."""
    body = {"metadata": {**template["metadata"], "name": "trial"}, "spec": template["spec"]}
    return json.loads(call("/api/v1/namespaces/watch/pods?dryRun=All&fieldValidation=Strict", body))


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["install", "upgrade"])
def test_the_api_server_accepts_the_chart_and_its_pod(cluster, values):
    call, env = cluster
    assert "STATUS: deployed" in helm("upgrade", "--install", "prod", values=values, env=env).stdout
    container = admit(call, pod(render(values)))["spec"]["containers"][0]
    assert container["securityContext"]["readOnlyRootFilesystem"]


def test_the_api_server_refuses_a_pod_that_is_not_restricted(cluster):
    with pytest.raises(urllib.error.HTTPError, match="403"):
        admit(cluster[0], pod(render({"securityContext": {"allowPrivilegeEscalation": True}})))
