"""However a table was saved, it gives the clean file's rows, or a message that says why not."""

import gzip
import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamkm.errors import UserError
from streamkm.files import delimited
from streamkm.files.dates import Dates
from streamkm.files.numerals import Numerals, decimal_mark
from streamkm.formats.settings import InputSettings
from tests.files.reading import T0, read

CLEAN = f"timestamp,entity,cpu,rps\n{T0},a,0.5,1200.5\n{T0 + 60},b,-2,900\n"
ROWS = [(T0, "a", {"cpu": 0.5, "rps": 1200.5}), (T0 + 60, "b", {"cpu": -2, "rps": 900})]


def timed(first, second):
    return CLEAN.replace(str(T0), first).replace(str(T0 + 60), second)


SAME = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "sep line": "\ufeffsep=;\r\n" + CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "spaces before quotes": CLEAN.replace(",a,", ', "a",'),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("0.5,1200.5", '"0,5","1200,5"'),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands spaces": CLEAN.replace("1200", "1\u202f200"),
    "typographic minus": CLEAN.replace("-2", "\u22122"),
    "percent": CLEAN.replace(",0.5", ",0.5%").replace("-2", "-2%"),
    "scaled": CLEAN.replace("1200.5", "1.2005 K"),
    "grafana names": CLEAN.replace("timestamp,entity", '"Time","Host "'),
    "title": "Time,Fleet report\n# Exported: 2026-01-02\nDate,2026-01-02,,\n,,,\n\n" + CLEAN,
    "blank rows": CLEAN.replace(".5\n", ".5\n\n   \n,,,\n") + ",,\n\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator on rows": CLEAN.replace("\n", ",\n").replace("rps,", "rps"),
    "trailing separator on header": CLEAN.replace("rps", "rps,"),
    "text column": CLEAN.replace("\n", ',"two\nlines"\n'),
    "pandas index": f",timestamp,entity,cpu,rps\n0,{T0},a,0.5,1200.5\n1,{T0 + 60},b,-2,900\n",
    "foreign time name": CLEAN.replace("timestamp", "Zeit"),
    "milliseconds": timed(f"{T0}000", f"{T0 + 60}000"),
    "nanoseconds": timed(f"{T0}000000000", f"{T0 + 60}000000000"),
    "rfc 3339": timed("2026-01-01T00:00:00Z", "2026-01-01T05:31:00+05:30"),
    "no zone": timed("2026-01-01 00:00:00", "2026-01-01 00:01:00"),
    "dotted": timed("01.01.2026 00:00", "01.01.2026 00:01"),
    "month name": timed('"Jan 1, 2026 @ 00:00:00.000"', "1 Jan 2026 12:01 AM"),
    "serial": timed("46023", "46023.0006944444"),
    "date and time": timed("2026-01-01,00:00", "2026-01-01,00:01").replace("timestamp", "Date,Time"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_clean_rows(text):
    rows, findings = read(text)
    assert rows == ROWS
    assert findings.rejected.count == findings.missing == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (timed("01/02/2026 00:00", "01/02/2026 00:01"), "line 2: '01/02/2026 00:00'.*--date-order"),
        (f'time,rps\n{T0},900\n{T0 + 1},"1,234"\n', "line 3: '1,234' in column 'rps'.*--decimal"),
        (f"time;rps\n{T0};900\n{T0 + 1};1.234\n", "line 3: '1.234' in column 'rps'.*--decimal"),
        (f"time,x\n{T0},1 ms\n{T0 + 1},2 ms\n{T0 + 2},3 GiB\n", "line 4: '3 GiB'.*without units"),
        ("time,x\n1.76723E+12,1\n1.76723E+12,2\n", "line 2: '1.76723E\\+12'.*full digits"),
        (CLEAN.replace(",a,", ',"a,'), "Line 2 opens a quote"),
        (CLEAN.replace(",b,", ",é,").encode("cp1252"), "Line 3 is not UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (b"PK\x03\x04", "workbook"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (b"PAR1 and no more", "Parquet data .* cut short"),
        ("timestamp,entity,cpu\n", "no metrics"),
        ("", "no metrics"),
        (f"time,host\n{T0},a\n", "holds a metric"),
        ("time,cpu\nsoon,1\n", "(?s)Nothing .* line 2: 'soon'"),
        ("cpu,rps\n1,2\n", "timestamp column"),
    ],
)
def test_an_unclear_file_gets_its_cause_named(text, message):
    with pytest.raises(UserError, match=message):
        read(text)


def test_hints_settle_what_is_ambiguous():
    text = "when;rps\n01/02/2026 01:00;1.234\n01/02/2026 01:01;7\n"
    rows, _ = read(text, date_order="dmy", decimal=",", zone=ZoneInfo("Europe/Paris"))
    assert rows[0] == (datetime(2026, 2, 1, tzinfo=UTC).timestamp(), "default", {"rps": 1234})
    rows, _ = read(text, date_order="mdy", decimal=".")
    assert rows[0] == (datetime(2026, 1, 2, 1, tzinfo=UTC).timestamp(), "default", {"rps": 1.234})


def test_a_later_date_shows_the_order():
    rows, _ = read("time,x\n1/12/2026 23:00,1\n1/13/2026 00:00,2\n")
    assert rows[1][0] - rows[0][0] == 3600


def test_local_times_follow_summer_time():
    rows, _ = read("time,x\n2026-03-29 01:59:00,1\n2026-03-29 03:00:00,2\n", zone=ZoneInfo("Europe/Paris"))
    assert rows[1][0] - rows[0][0] == 60


def autumn(step):
    """Two hosts through the night on which Paris goes back from 03:00 to 02:00."""
    start = datetime(2026, 10, 24, 22, tzinfo=UTC).timestamp()
    return [(start + second, host) for second in range(0, 6 * 3600, step) for host in "ab"]


def in_paris(rows, pattern="%Y-%m-%d %H:%M:%S"):
    zone = ZoneInfo("Europe/Paris")
    lines = (f"{datetime.fromtimestamp(time, zone):{pattern}},{host},1\n" for time, host in rows)
    return [row[:2] for row in read("time,host,x\n" + "".join(lines), zone=zone)[0]]


@pytest.mark.parametrize("step", [60, 1800, 3600])
@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M"])
def test_the_order_of_rows_tells_the_repeated_hour_from_the_first(step, pattern, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 200)
    rows = autumn(step)
    for ordered in rows, rows[::-1], sorted(rows, key=lambda row: row[1]):
        assert in_paris(ordered, pattern) == ordered


def test_a_repeated_hour_that_was_sorted_by_its_text_is_refused():
    zone = ZoneInfo("Europe/Paris")
    with pytest.raises(UserError, match=r"line \d+ comes twice in Europe/Paris.*UTC"):
        in_paris(sorted(autumn(60), key=lambda row: f"{datetime.fromtimestamp(row[0], zone):%H:%M}"))


def test_three_fixed_decimals_are_not_thousands():
    assert read(f"time;x\n{T0};50.123\n{T0 + 1};49.500\n")[0][0][2] == {"x": 50.123}
    assert read(f"time;x\n{T0};50,123\n{T0 + 1};49,500\n")[0][0][2] == {"x": 50.123}


def test_mixed_units_are_converted_to_the_usual_one():
    rows, _ = read(f"Time,wait,used\n{T0},950 ms,512 MiB\n{T0 + 1},980 ms,1.5 GiB\n{T0 + 2},1.25 s,2 GiB\n")
    assert [row[2] for row in rows] == [
        {"wait": 950, "used": 0.5},
        {"wait": 980, "used": 1.5},
        {"wait": 1250, "used": 2},
    ]


def test_entity_names_stay_text():
    names = ["007", "7", "NA", "1e5", "null", "true"]
    rows, _ = read("time,host,x\n" + "".join(f"{T0},{name},1\n" for name in names))
    assert [row[1] for row in rows] == names


def test_one_name_in_two_spellings_is_one_entity():
    rows, _ = read(f"time,host,x\n{T0},caf\u00e9,1\n{T0 + 1}, cafe\u0301 ,1\n")
    assert {row[1] for row in rows} == {"café"}


def test_bad_values_are_missing_and_never_zero():
    cells = ["", "NaN", "inf", "1e308", "n/a", "#DIV/0!", "about 3"] + ["1"] * 9
    rows, findings = read("time,x,y\n" + "".join(f"{T0 + i},{cell},2\n" for i, cell in enumerate(cells)))
    assert [row[2] for row in rows[:7]] == [{"y": 2}] * 7
    assert findings.missing == 7
    assert "line 8: 'about 3' in column 'x' is not a number" in findings.unreadable.examples


@pytest.mark.parametrize("block", [40, 1 << 20])
def test_rejected_rows_are_named_by_line_in_any_block(block, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
    lines = [
        "Report",
        "",
        "time,host,x,note",
        f'{T0},a,1,"x\ny"',
        "",
        f"{T0 + 1},a",
        f"{T0 + 2},,1,",
        "Total,,2,",
    ]
    rows, findings = read("\r\n".join([*lines, f"{T0 + 3},a,3,"]))
    assert [row[2]["x"] for row in rows] == [1, 3]
    assert findings.rejected.count == 3
    assert [example.split(":")[0] for example in findings.rejected.examples] == ["line 7", "line 8", "line 9"]


def test_a_label_column_is_never_a_metric():
    text = f"time,x,Label\n{T0},1,\n{T0 + 1},2,0\n{T0 + 2},3,TRUE\n"
    rows, findings = read(text)
    assert [list(row[2]) for row in rows] == [["x"]] * 3
    assert "'Label'" in findings.notes[0]
    rows, findings = read(text, label_column="label")
    assert [list(row[2]) for row in rows] == [["x"]] * 3
    np.testing.assert_array_equal(findings.marks[0].truth, [np.nan, 0, 1])
    with pytest.raises(UserError, match=r"line 4: 'maybe'.*not a label"):
        read(text.replace("TRUE", "maybe"), label_column="label")
    with pytest.raises(UserError, match=r"'outage'.*columns are 'time', 'x', 'Label'"):
        read(text, label_column="outage")


def test_long_form_gives_series_with_tags():
    rows, _ = read(f"time,instance,__name__,cpu,value\n{T0},a,busy,0,5\n{T0},a,busy,1,6\n{T0},a,load,,7\n")
    assert rows == [(T0, "a", {"busy cpu=0": 5}), (T0, "a", {"busy cpu=1": 6}), (T0, "a", {"load": 7})]


def test_a_prometheus_selector_names_entity_and_series():
    rows, _ = read(f'metric,timestamp,value\n"up{{instance=""a:9100"", job=""node""}}",{T0},1\n')
    assert rows == [(T0, "a:9100", {"up job=node": 1})]


def test_an_unknown_column_that_tells_rows_apart_is_the_entity():
    rows, _ = read(f"time,note,turbine,x\n{T0},ok,t1,1\n{T0},ok,t2,2\n")
    assert [row[1] for row in rows] == ["t1", "t2"]


@pytest.mark.parametrize(
    "rows",
    [
        [(T0 + i, name) for name in ("t1", "t2") for i in range(8000)],
        [(T0 + 10 * i + offset, name) for i in range(9) for offset, name in enumerate(["t1", "t2"])],
        [(T0 + i, name) for i in range(9) for name in ("1", "2")],
    ],
    ids=["sorted by entity", "own clocks", "numbered"],
)
def test_an_entity_column_is_found_by_how_it_behaves(rows):
    lines = (f"{time},ok,{name},{i / 7}\n" for i, (time, name) in enumerate(rows))
    assert [row[:2] for row in read("time,note,turbine,x\n" + "".join(lines))[0]] == rows


def test_a_status_column_is_no_entity():
    rows, _ = read(
        "time,status,x\n" + "".join(f"{T0 + i},{'up' if i % 9 else 'down'},1\n" for i in range(50))
    )
    assert {row[1] for row in rows} == {"default"}


def test_text_that_changes_at_random_is_no_entity():
    leaders = random.Random(0).choices("abcde", k=300)
    rows, _ = read("time,leader,x\n" + "".join(f"{T0 + i},{name},1\n" for i, name in enumerate(leaders)))
    assert {row[1] for row in rows} == {"default"}


def test_a_metric_may_be_named_like_an_entity_column():
    assert read(f"time,service,x\n{T0},0.25,1\n")[0] == [(T0, "default", {"service": 0.25, "x": 1})]
    assert read(f"time,entity,x\n{T0},1.10,1\n")[0] == [(T0, "1.10", {"x": 1})]


def test_numeric_ids_are_no_metrics():
    assert read(f"id,time,cell_id,x\n7,{T0},01,1\n8,{T0 + 1},01,2\n")[0][0] == (T0, "default", {"x": 1})
    assert [row[1] for row in read(f"time,cell_id,x\n{T0},01,1\n{T0},02,2\n")[0]] == ["01", "02"]


def test_configured_tags_name_the_entity():
    rows, _ = read(f"time,site,rack,x\n{T0},eu,07,1\n", InputSettings(entity_tags="site,rack"))
    assert rows == [(T0, "eu/07", {"x": 1})]


def test_repeated_column_names_stay_apart():
    assert read(f"Time,Value,Value\n{T0},1,2\n")[0][0][2] == {"Value": 1, "Value (2)": 2}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "times",
    [
        pa.array([T0, T0 + 60]),
        pa.array([T0 * 10**9, (T0 + 60) * 10**9]),
        pa.array([T0 * 10**9, (T0 + 60) * 10**9], pa.timestamp("ns")),
        pa.array([T0, T0 + 60], pa.timestamp("s", "Asia/Tokyo")),
        pa.array(["2026-01-01T00:00:00Z", "2026-01-01T00:01:00Z"], pa.large_string()),
    ],
)
def test_parquet_gives_the_same_rows(times, zipped):
    metrics = pa.array([{"rps": 1200.5}, {"rps": 900}])
    entity = pa.array(["a", "b"]).dictionary_encode()
    table = pa.table(
        {"Time": times, "host": entity, "cpu": ["0.5", "-2"], "metrics": metrics, "l": [[1], []]}
    )
    pq.write_table(table, sink := pa.BufferOutputStream())
    data = sink.getvalue().to_pybytes()
    assert read(gzip.compress(data) if zipped else data)[0] == ROWS


def test_parquet_columns_of_other_types():
    columns = {"up": [True], "cost": [Decimal("1.50")], "wait": [timedelta(microseconds=7)], "raw": [b"\xff"]}
    table = pa.table({"date": [date(2026, 1, 1)], "node": [7], "none": [None], **columns})
    pq.write_table(table, sink := pa.BufferOutputStream())
    assert read(sink.getvalue().to_pybytes())[0] == [(T0, "7", {"up": 1, "cost": 1.5, "wait": 7})]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=5),
    st.sampled_from([(".", ","), (",", "."), (",", "\xa0"), (".", "'"), (".", ""), (",", "")]),
)
def test_grouped_numbers_read_back(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate({46: marks[0], 44: marks[1]}) for cent in cents]
    values, junk = Numerals(decimal_mark([cells], ";")).read(pa.array(cells))
    assert values.tolist() == [cent / 100 for cent in cents]
    assert not len(junk)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(st.datetimes(datetime(2000, 1, 1), datetime(2099, 1, 1)), min_size=1, max_size=4),
    st.sampled_from(["%d.%m.%Y %H:%M:%S.%f", "%m/%d/%y %I:%M:%S.%f %p", "%Y/%m/%d %H:%M:%S,%f +00:00"]),
)
def test_spelled_times_read_back(moments, pattern):
    times = Dates(order="mdy").read(pa.array([moment.strftime(pattern) for moment in moments]))
    assert times.tolist() == [moment.replace(tzinfo=UTC).timestamp() for moment in moments]


PIECES = [*',;\t"\n\r .-\0é', str(T0), "1", "1,5", "1e999", "x", "2026-01-01", "3/4/26 9:00", "99:99", "5 ms"]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(["time,host,x\n", "Date;Time;x\n", "time,metric,value\n", CLEAN, ""]),
    st.lists(st.sampled_from(PIECES), max_size=30),
)
def test_any_text_gives_sound_rows_or_a_message(header, pieces):
    try:
        rows, _ = read(header + "".join(pieces))
    except UserError:
        return
    assert all(time >= 0 and entity and np.isfinite(list(row.values())).all() for time, entity, row in rows)
