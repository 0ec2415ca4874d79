from math import isnan
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamkm.formats.values import number, numbers, timestamp, timestamps


@pytest.mark.parametrize("value", [None, "", "NaN", "+Inf", "1_000", "0x10", "1,5", "٣", 1e308, 10**400, [1]])
def test_what_is_no_usable_number_is_missing(value):
    assert isnan(number(value))


@pytest.mark.parametrize("text", ["5", " 5 ", "+5", "5.", ".5e1", "50E-1", "005"])
def test_numbers_as_text(text):
    assert number(text) == 5


@given(st.integers(10**10, 4 * 10**12))
def test_every_unit_gives_the_same_time(ms):
    iso = f"{np.datetime64(ms, 'ms')}Z"
    assert {timestamp(value) for value in (ms / 1e3, ms, ms * 10**3, ms * 10**6, str(ms), iso)} == {ms / 1e3}


@pytest.mark.parametrize(
    "value", [-1, 9e9, 1e19, True, None, "soon", "1969-12-31T23:59:59Z", "0001-01-01", "9999-01-01"]
)
def test_impossible_times(value):
    assert isnan(timestamp(value))


def test_zone_applies_only_to_text_without_an_offset():
    paris = ZoneInfo("Europe/Paris")
    assert timestamp("2026-01-01 01:00:00", paris) == timestamp("2026-01-01t00:00:00z", paris) == 1767225600


@given(st.lists(st.floats() | st.floats(0, 1e19)))
def test_columns_read_as_single_values_do(values):
    np.testing.assert_array_equal(numbers(np.array(values)), list(map(number, values)))
    np.testing.assert_array_equal(timestamps(np.array(values)), list(map(timestamp, values)))
