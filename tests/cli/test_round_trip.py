"""`wdro filter --output` gives every cell back, from each format to each other. Other libraries read the results."""

import csv
import datetime
import itertools
import json
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import python_calamine
import xlsxwriter

from wdro.cli import writers

FORMATS = ["csv", "tsv", "xlsx", "parquet"]
WORDS = [
    "NA",
    "null",
    "a,b",
    'say "hi"',
    "x;y\tz",
    "two\nlines",
    "c\r\nd",
    "e\rf",
    "köfte 俊",
    "end ",
    "<r>&</r>",
    "1e5x",
]
FORMULAS = ["=1+1", "@SUM(A1)", "+cmd", "-x"]
ROWS = 24


def random_table(seed):
    """Columns of Python values, each with a few gaps, in a random order."""
    rng = np.random.default_rng(seed)
    whole = lambda low, high: rng.integers(low, high, ROWS).tolist()  # noqa: E731
    start, zone = datetime.datetime(2024, 1, 1), datetime.timezone(datetime.timedelta(hours=int(rng.integers(1, 12))))
    columns = {
        "id": [10**18 + number for number in whole(0, 99)],
        "zip": [f"{number:05}" for number in whole(0, 3000)],
        "phone": [f"+49{number}" for number in whole(10**8, 10**9)],
        "x": rng.lognormal(0, 20, ROWS).tolist(),
        "X": whole(-50, 50),
        "exact": [Decimal(f"{number}{number}.07") for number in whole(10**10, 10**11)],
        "cents": [Decimal(number).scaleb(-2) for number in whole(-9999, 9999)],
        "price": [f"${number / 100:,.2f}" for number in whole(0, 10**6)],
        "day": [start.date() + datetime.timedelta(days) for days in whole(0, 999)],
        "local": [start + datetime.timedelta(seconds=seconds) for seconds in whole(1, 80_000)],
        "zoned": [start.replace(tzinfo=zone) + datetime.timedelta(microseconds=step) for step in whole(0, 10**12)],
        "flag": [bool(bit) for bit in whole(0, 2)],
        "note": rng.permutation(np.resize(np.array(WORDS + FORMULAS, object), ROWS)).tolist(),
        "Kept": [None] * ROWS,
    }
    for column in columns.values():
        column[rng.integers(3)] = None
    return {name: columns[name] for name in rng.permutation(list(columns)).tolist()}


def save_as(path, table):
    if path.suffix == ".parquet":
        return pq.write_table(pa.table(table), path)
    rows = [list(table), *zip(*table.values(), strict=True)]
    if path.suffix != ".xlsx":
        with path.open("w", newline="", encoding="utf-8") as file:
            return csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(rows)
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False, "default_date_format": "yyyy-mm-dd hh:mm"}) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(rows):
            for column, (name, cell) in enumerate(zip(table, cells, strict=True)):
                if cell == "<r>&</r>":
                    sheet.write_rich_string(row, column, "<", "r", cell[2:])
                elif cell is not None:
                    sheet.write(row, column, str(cell) if name in ("id", "x", "exact", "zoned") else cell)


def load(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pydict()
    if path.suffix == ".xlsx":
        names, *rows = python_calamine.load_workbook(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    else:
        with path.open(newline="", encoding="utf-8") as file:
            names, *rows = csv.reader(file, delimiter="," if path.suffix == ".csv" else "\t")
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def is_same(cell, value, is_text_file):
    if value is None:
        return cell in (None, "")
    if isinstance(value, str):
        return cell == "'" * (is_text_file and value in FORMULAS) + value
    if isinstance(value, bool):
        return str(cell) == str(value)
    if isinstance(value, datetime.date):
        return pd.Timestamp(cell).isoformat() == pd.Timestamp(value).isoformat()
    return float(cell) == value if isinstance(value, float) else Decimal(str(cell)) == value


@pytest.mark.parametrize(("source", "target"), list(itertools.product(FORMATS, FORMATS)))
def test_every_cell_comes_back(source, target, wdro_command, tmp_path):
    save_as(tmp_path / f"in.{source}", table := random_table([FORMATS.index(source), FORMATS.index(target)]))
    outcome = wdro_command(f"filter in.{source} --columns X cents --output out.{target}")
    assert outcome.code == 0, outcome.err
    written = load(tmp_path / f"out.{target}")
    assert list(written) == [*table, "score", "kept"]
    for name, values in table.items():
        for cell, value in zip(written[name], values, strict=True):
            assert is_same(cell, value, target.endswith("sv")), (name, cell, value)


def test_long_ids_stay_apart_in_a_workbook(wdro_command, tmp_path):
    pd.DataFrame({"order_id": (ids := 10**18 + np.arange(30)), "a": range(30)}).to_parquet("in.parquet")
    assert "ignored 'order_id'" in wdro_command("filter in.parquet --output out.xlsx").err
    assert load(tmp_path / "out.xlsx")["order_id"] == list(map(str, ids))


RICH = {
    "a": pa.array([1.5, 2.5, 0.1 + 0.2]),
    "list": pa.array([[1, 2], [], None]),
    "record": pa.array([{"k": "é"}, {"k": None}, None]),
    "bytes": pa.array([b"\xff\x00", b"a", None]),
    "level": pa.array(["u", "v", "u"]).dictionary_encode(),
    "nanos": pa.array([1, 2, None], pa.timestamp("ns", "Asia/Tokyo")),
    "old": pa.array([datetime.date(1850, 1, 1), datetime.date(9999, 12, 31), None]),
    "wait": pa.array([90, 100_000, None], pa.duration("s")),
    "huge": pa.array([2**64 - 1, 0, None], pa.uint64()),
    "far": pa.array([np.inf, -np.inf, 1]),
}


def test_parquet_keeps_its_own_types(wdro_command):
    pq.write_table(pa.table(RICH), "in.parquet")
    assert wdro_command("filter in.parquet --columns a -o out.parquet").code == 0
    assert pq.read_table("out.parquet").select(list(RICH)).equals(pq.read_table("in.parquet"))
    assert duckdb.sql("select kept from 'out.parquet'").fetchall() == [(True,)] * 3


@pytest.mark.parametrize("target", ["csv", "xlsx"])
def test_what_a_format_has_no_type_for_becomes_exact_text(target, wdro_command, tmp_path):
    pq.write_table(pa.table(RICH), "in.parquet")
    assert wdro_command(f"filter in.parquet --columns a -o out.{target}").code == 0
    written = load(tmp_path / f"out.{target}")
    assert list(map(float, written["a"])) == RICH["a"].to_pylist()
    assert list(map(float, written["far"])) == RICH["far"].to_pylist()
    assert [json.loads(written[name][0]) for name in ("list", "record")] == [[1, 2], {"k": "é"}]
    assert (written["bytes"], written["level"]) == (["0xff00", "0x61", ""], ["u", "v", "u"])
    assert written["nanos"][0] == "1970-01-01 09:00:00.000000001+09:00"
    assert (written["old"], written["huge"]) == (["1850-01-01", "9999-12-31", ""], [str(2**64 - 1), "0", ""])
    assert pd.Timedelta(written["wait"][1]).total_seconds() == 100_000


def test_numbers_get_a_decimal_point_and_keep_their_digits_and_signs(wdro_command, save, tmp_path):
    save("t.csv", "a;b;c\n1.234,50;1.000,5 €;5,5%\n(2,10);-3,00 €;6%\n3;4 €;7%\n")
    assert wdro_command("filter t.csv -o out.csv").code == 0
    written = load(tmp_path / "out.csv")
    assert written["a"] == ["1234.50", "-2.10", "3"]
    assert (written["b"], written["c"]) == (["1000.5 €", "-3.00 €", "4 €"], ["5.5%", "6%", "7%"])
    assert wdro_command("filter out.csv --columns a b c --json").json == wdro_command("filter t.csv --json").json


def test_a_row_of_totals_is_written_without_a_verdict(wdro_command, save, tmp_path):
    save("t.csv", {"shop": [*"abcdefgh", "Total"], "a": [*range(1, 9), 36]})
    assert wdro_command("filter t.csv -o out.csv").code == 0
    assert [column[-1] for column in load(tmp_path / "out.csv").values()] == ["Total", "36", "", ""]


@pytest.mark.parametrize(("rows", "code"), [(9, 0), (10, 2)])
def test_a_sheet_is_filled_to_its_last_row_and_no_further(rows, code, wdro_command, save, tmp_path, monkeypatch):
    assert xlsxwriter.worksheet.Worksheet().xls_rowmax == writers.SHEET_ROWS
    monkeypatch.setattr(writers, "SHEET_ROWS", 10)
    outcome = wdro_command("filter -o out.xlsx", save("t.csv", {"a": range(rows)}))
    assert outcome.code == code
    if code:
        assert "a sheet holds 9 rows below its header, not 10; write .csv or .parquet" in outcome.err
    else:
        assert load(tmp_path / "out.xlsx")["a"] == list(range(9))


def test_text_too_long_for_a_cell_is_refused_and_leaves_no_file(wdro_command, save, tmp_path):
    outcome = wdro_command("filter -o out.xlsx", save("t.csv", {"a": [1, 2, 3], "b": ["x", "y" * 40_000, "z"]}))
    assert (outcome.code, [path.name for path in tmp_path.iterdir()]) == (2, ["t.csv"])
    assert "data row 2, column 'b' has 40,000 characters" in outcome.err


INDEXES = {
    "shuffled": pd.Index([7, 900, 3, 5]),
    "repeated": pd.Index([0, 1, 0, 1]),
    "dates": pd.DatetimeIndex(["2024-01-01", "2024-01-02", "2024-01-04", "2024-01-09"]),
    "two levels": pd.MultiIndex.from_arrays([[1, 2, 3, 4], [5, 6, 7, 9]]),
}


@pytest.mark.parametrize("index", INDEXES.values(), ids=INDEXES)
@pytest.mark.parametrize("source", ["csv", "parquet"])
def test_a_pandas_index_is_no_data_but_is_written_again(source, index, wdro_command, tmp_path):
    table = pd.DataFrame({"a": [1, 2, 3, 4]}, index)
    getattr(table, f"to_{source}")(f"t.{source}")
    found = wdro_command(f"solve newsvendor t.{source} --holding 1 --backorder 2 --radius 0 --json").json
    assert found["decision"]["order"] == {"a": pytest.approx(3)}
    assert wdro_command(f"filter t.{source} -o out.csv").code == 0
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [line.rsplit(",", 2)[0] for line in lines] == table.to_csv().splitlines()


def test_an_index_with_a_name_is_no_data_either(wdro_command, save, tmp_path):
    table = pd.DataFrame({"a": [1, 2, 3, 4]})
    table.set_axis(pd.Index([4, 8, 5, 1], name="shop")).to_parquet("named.parquet")
    table.set_axis(pd.RangeIndex(2001, 2005, name="vintage")).to_parquet("range.parquet")
    save("again.csv", table.reset_index(names="Unnamed: 0")), save("reset.csv", table.reset_index())
    for name in ("named.parquet", "range.parquet", "again.csv", "reset.csv"):
        assert list(
            wdro_command(f"solve newsvendor {name} --holding 1 --backorder 2 --json").json["decision"]["order"]
        ) == ["a"]
    assert wdro_command("filter range.parquet -o out.csv").code == 0
    assert load(tmp_path / "out.csv")["vintage"] == ["2001", "2002", "2003", "2004"]


def test_pandas_reads_its_own_parquet_again(wdro_command, tmp_path):
    table = pd.DataFrame([[1, 2], [2, 5], [3, 4]], pd.period_range("2024-01", periods=3, freq="M"))
    table.to_parquet("t.parquet")
    assert wdro_command("filter t.parquet -o out.parquet").code == wdro_command("filter t.parquet -o out.csv").code == 0
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet")[["0", "1"]], table.rename(columns=str))
    assert load(tmp_path / "out.csv")[""] == ["2024-01-01", "2024-02-01", "2024-03-01"]


def test_names_that_differ_in_case_are_not_mixed_up(wdro_command, save):
    save("t.csv", {"ab": [1, 1, 1], "AB": [5, 5, 5]})
    line = "solve newsvendor t.csv --holding 1 --backorder 2 --json --columns"
    assert wdro_command(line, "AB").json["decision"]["order"] == {"AB": pytest.approx(5)}
    assert "'Ab' may be 'ab' or 'AB'" in wdro_command(line, "Ab").err
