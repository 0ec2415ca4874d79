import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkm.files.findings import Tally
from streamkm.files.order import DisorderError, checked, sorted_by_time, without_strays
from streamkm.rows import Labels, Samples, Series
from tests.files.reading import listed


def batches(times, size):
    for first in range(0, len(times), size):
        part = np.array(times[first : first + size], float)
        rows = np.arange(first, first + len(part))
        metrics = [Series(f"m{each}") for each in range(1 + first % 3)]
        values = np.repeat(rows[:, None].astype(float), len(metrics), axis=1)
        yield Samples.dense(Labels.of(f"e{row % 7}" for row in rows), part, metrics, values)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 12), max_size=120), st.integers(1, 20), st.integers(1, 200))
def test_the_sort_is_stable_whatever_the_runs(times, size, run_values):
    rows = [row for batch in batches(times, size) for row in listed(batch)]
    result = [row for batch in sorted_by_time(batches(times, size), run_values) for row in listed(batch)]
    assert result == sorted(rows, key=lambda row: row[0])


@pytest.mark.parametrize("times", [np.arange(20_000)[::-1], np.arange(20_000) % 500, np.zeros(20_000)])
def test_the_sort_never_holds_much_of_the_input(times):
    sizes = [len(batch) for batch in sorted_by_time(batches(times, 500), 6000)]
    assert sum(sizes) == 20_000
    assert max(sizes) < 2000


@pytest.mark.parametrize(
    ("times", "strays"),
    [
        ([0, *range(10**6, 10**6 + 9), 10**7, *range(10**8, 10**8 + 9), 10**9], [0, 10**7, 10**9]),
        (range(0, 10**7, 7 * 86400), []),
        ([5], []),
    ],
)
def test_only_lone_rows_are_strays(times, strays):
    rejected = Tally()
    kept = np.concatenate([batch.time for batch in without_strays(batches(times, 5), rejected)])
    assert (sorted(set(times) - set(kept)), rejected.count) == (strays, len(strays))


def test_disorder_is_found_within_and_between_batches():
    assert len(list(checked(batches([1, 1, 1, 2], 2)))) == 2
    for times in [2, 1, 3, 4], [1, 3, 2, 4]:
        with pytest.raises(DisorderError):
            list(checked(batches(times, 2)))
