"""Run benchmarks, each in a new process on one core, and print a Markdown table. Linux only."""

import argparse
import os
import platform
import re
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from importlib import import_module
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path

from benchmarks.measure import memory_bytes
from benchmarks.table import HEADER, report
from tests.broker import Broker, missing

NAMES = "daemon", "detector", "kmeans", "formats", "replay", "scale", "recovery"
NEED_KAFKA = {"daemon", "recovery"}
PACKAGES = "numba", "numpy", "scikit-learn", "faiss-cpu", "river", "krcf", "confluent-kafka", "msgspec"


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}; all by default")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no benchmark is called {min(unknown)}: choose from {', '.join(NAMES)}")
    _tune_blas()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # a warm start finds its bytecode
    with ExitStack() as stack:
        if NEED_KAFKA.intersection(names) and not os.environ.get("STREAMKM_TEST_BROKER"):
            if reason := missing():
                parser.error(f"{reason}. Name benchmarks other than {' and '.join(sorted(NEED_KAFKA))}.")
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="streamkm-kafka-"))
            os.environ["STREAMKM_TEST_BROKER"] = stack.enter_context(Broker(folder)).address
        print(_machine(), end="\n\n")
        print(HEADER, flush=True)
        failures = [name for name in names if not _succeeds(name)]
    return 1 if failures else 0


def _tune_blas() -> None:
    """Give the peers one thread, and this processor's best BLAS kernels.

    Faiss ships an OpenBLAS that takes newer processors for very old ones, so it is told what NumPy's chose.
    """
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    for name in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
        os.environ.pop(name, None)
    import_module("numpy")
    for library in import_module("threadpoolctl").threadpool_info():
        if library["internal_api"] == "openblas":
            os.environ["OPENBLAS_CORETYPE"] = library["architecture"]


def _machine() -> str:
    processor = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", processor)
    vectors = " with AVX-512" if "avx512f" in processor else " with AVX2" if "avx2" in processor else ""
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}{vectors}, "
        f"{memory_bytes() / 2**30:.0f} GiB; load {os.getloadavg()[0]:.1f} at the start. "
        f"Python {platform.python_version()}, {', '.join(f'{name} {version(name)}' for name in PACKAGES)}; "
        f"OpenBLAS kernels: {os.environ.get('OPENBLAS_CORETYPE', 'none')}. "
        "One core and CPU time, unless a row says otherwise."
    )


def _succeeds(name: str) -> bool:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        if error := process.submit(report, name).exception():
            print(f"The {name} benchmark failed:", *traceback.format_exception(error), file=sys.stderr)
    return error is None


if __name__ == "__main__":
    sys.exit(main())
