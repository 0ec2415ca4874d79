"""The real tools, run on loopback."""

import json
import os
import shutil
import socket
import subprocess
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.broker import free_port
from tests.fixtures_kafka import until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy/helm/streamkm"
RULES = CHART / "files/rules.yaml"


def program(*names):
    for name in names:
        if path := shutil.which(name):
            return path
    pytest.skip(f"{names[0]} is not on PATH")


def run(name, *arguments, text=None, env=None, check=True):
    """Run a tool, away from the developer's own cluster and Docker engine."""
    env = {**os.environ, "KUBECONFIG": os.devnull, "DOCKER_HOST": f"unix://{ROOT}/no-engine", **(env or {})}
    command = [program(name), *map(str, arguments)]
    result = subprocess.run(command, input=text, env=env, capture_output=True, text=True, timeout=300)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def get(url, **query):
    with urllib.request.urlopen(f"{url}?{urllib.parse.urlencode(query)}", timeout=60) as response:
        return response.read().decode()


def answers(url):
    try:
        get(url)
    except OSError:
        return False
    return True


@contextmanager
def serving(command, log, ready, env=None):
    with log.open("a") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=env)
    try:
        until(lambda: process.poll() is not None or ready())
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.kill()
        process.wait()


class AlertmanagerServer:
    """Has an address from the start, and answers there while `running`."""

    def __init__(self, folder):
        self._port = free_port()
        self.address = f"127.0.0.1:{self._port}"
        self.url = f"http://{self.address}"
        self._folder = folder

    def running(self, *flags):
        command = [
            program("prometheus-alertmanager", "alertmanager"),
            f"--config.file={ROOT}/deploy/compose/alertmanager.yaml",
            f"--storage.path={self._folder}/alertmanager",
            f"--web.listen-address={self.address}",
            "--cluster.listen-address=",
            *flags,
        ]
        return serving(command, self._folder / "alertmanager.log", self._listens)

    def _listens(self):
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", self._port)) == 0

    def firing(self):
        return json.loads(get(f"{self.url}/api/v2/alerts"))


@contextmanager
def prometheus(config):
    """Yield a function that asks Prometheus's API."""
    address = f"127.0.0.1:{free_port()}"
    command = [
        program("prometheus"),
        f"--config.file={config}",
        f"--storage.tsdb.path={config.parent}/tsdb",
        f"--web.listen-address={address}",
    ]
    with serving(command, config.parent / "prometheus.log", lambda: answers(f"http://{address}/-/ready")):
        yield lambda path, **query: json.loads(get(f"http://{address}/api/v1/{path}", **query))["data"]
