import pytest

from tests.assemble.streams import Row, assembled

both = pytest.mark.parametrize("whole", [False, True], ids=["buckets", "whole"])
YEAR = 365 * 86400


def shifted(offset, wrong, step=60):
    return [
        Row("web", step * n + offset * (n in wrong), {"n": n, "work_total": step * n}) for n in range(400)
    ]


def seen(bench):
    return [row.values["n"] for row in bench.vectors]


@both
@pytest.mark.parametrize("step", [1, 60, 3600])
@pytest.mark.parametrize("offset", [YEAR, -YEAR])
@pytest.mark.parametrize("at", [0, 100])
def test_one_wrong_time_costs_no_other_sample(whole, step, offset, at):
    bench = assembled(shifted(offset, [at], step), whole)
    assert [n for n in seen(bench) if n != at] == [n for n in range(400) if n != at]
    assert 2 * len(bench.vectors) + bench.dropped.total() == 800
    assert {row.values.get("work_total") for row in bench.vectors[3:]} <= {1, None}


@both
@pytest.mark.parametrize("offset", [YEAR, -YEAR, 3600, -3600, 7200, -7200])
@pytest.mark.parametrize("wrong", [range(100, 400), range(100, 250), range(100, 105), range(250)])
def test_a_clock_that_is_set_is_followed(whole, offset, wrong):
    bench = assembled(shifted(offset, wrong), whole)
    assert seen(bench)[-50:] == list(range(350, 400))
    assert len(bench.vectors) >= (394 if abs(offset) == YEAR else 339)
    assert 2 * len(bench.vectors) + bench.dropped.total() == 800


@both
def test_following_a_clock_back_is_reported(whole):
    notices = assembled(shifted(-YEAR, range(100, 400)), whole).notices
    assert notices == ["the clock of 'web' went back, and its new time is followed"]


@both
def test_a_redelivered_batch_is_not_taken_for_a_new_clock(whole):
    rows = shifted(0, [])
    bench = assembled(rows[:200] + rows[150:199] + rows[200:], whole)
    assert bench.vectors == assembled(rows, whole).vectors
    assert bench.dropped.total() == 98


def test_one_input_with_a_future_clock_leaves_the_entity_s_others_alone():
    rows = shifted(0, [])
    mixed = [one for row in rows for one in (Row("web", row.time + YEAR, {"odd": 1}), row)]
    bench = assembled(mixed)
    assert (bench.vectors, bench.dropped) == (assembled(rows).vectors, {"wrong_clock": 400})
