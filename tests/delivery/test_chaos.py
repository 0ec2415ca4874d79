import subprocess
import sys

import pytest

from tests.broker import missing


def test_the_short_chaos_run():
    if reason := missing():
        pytest.skip(reason)
    run = subprocess.run([sys.executable, "-m", "tests.chaos", "--short"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "4 SIGKILL" in run.stdout
