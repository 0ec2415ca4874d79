"""demo, simulate and compile, each in a process of its own."""

import gc
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from numba.core.dispatcher import Dispatcher

from streamkm import Detector
from streamkm.alerts import Command
from streamkm.cli import main
from streamkm.records import Step
from tests.streams import START, alerts, minutes, noise, pipeline

DEMO = ["demo", "--listen", "127.0.0.1:0", "--duration"]


def python(*arguments):
    environment = os.environ | {"STREAMKM_STATUS__LISTEN": "127.0.0.1:0"}
    root = Path(__file__).parents[2]
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, cwd=root, env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_demo_says_where_to_look_and_what_went_wrong():
    output = python("-m", "streamkm", *DEMO, "1")
    assert re.search(r"Status page: http://127.0.0.1:\d+/", output)
    assert re.search(r"opened +\w+ +\w+-\d: \w+ is [\d.]+ \(expected [\d.]+\)", output)


def test_compile_leaves_no_kernel_for_later(tmp_path):
    python("-c", f"from tests.core.test_commands import use_everything; use_everything({str(tmp_path)!r})")


def loaded():
    kernels = (each for each in gc.get_objects() if isinstance(each, Dispatcher))
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}


def use_everything(folder):
    assert main(["compile"]) == 0
    ready, file = loaded(), f"{folder}/fleet"
    assert main([*DEMO, "0.3"]) == 0
    for name in "json", "influx", "telegraf-json", "otlp", "otlp-json", "prometheus-json":
        assert main(["simulate", file, "--format", name, "--entities", "2", "--history", "8h"]) == 0
        assert main(["replay", file, "--format", name, "--report", f"{folder}/report.html"]) == 0

    pipe = pipeline()
    incident = alerts(pipe, noise("a", minutes(1020), faults=[slice(1000, None)]))[0].incident
    for action in "reject", "accept":
        command = Command(id=action, action=action, target=incident, time=START)
        assert pipe.advance(Step(commands=[command])).replies[0].applied

    times = np.broadcast_to(minutes(300), 300)  # read-only, as a data frame's columns are
    Detector(["x"]).process(["a"] * 300, times, times[:, None])
    assert not {name for name, _ in loaded() - ready}
