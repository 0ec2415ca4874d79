import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.broker import free_port, missing
from tests.fixtures_kafka import create, until

COMMAND = [sys.executable, "-m", "tests.broker"]
ROOT = Path(__file__).parents[2]


def test_a_daemon_waits_for_the_broker_which_cleans_up_after_itself(daemon, tmp_path):
    if reason := missing():
        pytest.skip(reason)
    port, scratch = free_port(), tmp_path / "scratch"
    address, env = f"127.0.0.1:{port}", {**os.environ, "TMPDIR": str(scratch)}
    scratch.mkdir()
    early = daemon("--bootstrap-servers", address, ready=False)
    until(lambda: "cannot be reached" in early.log())

    command = [*COMMAND, "--port", str(port)]
    with subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True) as broker:
        try:
            assert broker.stdout.readline() == f"ready {address}\n"
            create(address, "metrics")
            early.wait_ready()
            assert any(scratch.iterdir())
        finally:
            broker.send_signal(signal.SIGTERM)
    assert broker.returncode == 0
    assert not any(scratch.iterdir())
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


def test_without_java_it_says_so(tmp_path):
    done = subprocess.run(COMMAND, cwd=ROOT, env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs Java" in done.stderr
