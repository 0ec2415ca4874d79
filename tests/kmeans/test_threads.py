import os
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from streamkm.kmeans import threads
from streamkm.kmeans.estimators import KMeans
from tests.kmeans import naive

V1 = "sys/fs/cgroup/cpu/cpu.cfs_"


@pytest.mark.parametrize(
    ("files", "asked", "cores"),
    [
        ({}, "", 8),
        ({}, "3", 3),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "max 100000\n"}, "", 8),
        ({"proc/self/cgroup": "0::/\n", "sys/fs/cgroup/cpu.max": "50000 100000\n"}, "4", 1),
        ({"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/cpu.max": "250000 100000\n"}, "", 3),
        ({V1 + "quota_us": "200000\n", V1 + "period_us": "100000\n"}, "", 2),
        ({V1 + "quota_us": "-1\n", V1 + "period_us": "100000\n"}, "", 8),
    ],
)
def test_allowed_cores(files, asked, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert threads.allowed_cores(tmp_path) == cores


def test_large_work_runs_on_every_allowed_core_at_once(monkeypatch):
    monkeypatch.setattr(threads, "allowed_cores", lambda: 3)
    together, done = threading.Barrier(3, timeout=60), []
    with threads.spreading(10**12) as spread:
        spread(lambda start, stop: (together.wait(), done.extend(range(start, stop))), 10)
    assert sorted(done) == list(range(10))


@pytest.mark.parametrize("clusters", [32, 128], ids=["plain", "bounded"])
def test_results_do_not_depend_on_the_cores(clusters, monkeypatch):
    points, results = naive.blobs(40_001, 64, 50, spread=1).astype(np.float32), []
    for cores in 1, 3:
        monkeypatch.setattr(threads, "allowed_cores", lambda cores=cores: cores)
        model = KMeans(clusters, max_iter=8, random_state=0).fit(points)
        results.append(
            [model.cluster_centers_, model.labels_, model.predict(points), model.transform(points)]
        )
    for one, many in zip(*results, strict=True):
        assert_array_equal(one, many)
