import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

SOLVE = "solve newsvendor --holding 1 --backorder 3 --json"
TABLE = pd.DataFrame(
    {
        "date": [f"2024-01-{day:02}" for day in range(1, 10)],
        "köfte": [5.5, 1.25, 9.5, 3.0, 7.75, 2.0, 8.5, 4.0, 6.0],
        "steak": [1100.5, 1900, 1300, 1700.5, 1500, 1200, 1800, 1400, 1600],
    }
)
ORDERS = {"köfte": 7.75, "steak": 1700.5}  # the 7th smallest of 9
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
GERMAN = TABLE.to_csv(index=False, lineterminator="\n", sep=";", decimal=",")
HEADER, BODY = CLEAN.split("\n", 1)

SAME = {
    "decimal commas": GERMAN,
    "thousands points": re.sub(r";1(\d{3})", r";1.\1", GERMAN),
    "thousands spaces": re.sub(r";1(\d{3})", ";1\u00a0\\1", GERMAN),
    "thousands commas": re.sub(r",1(\d{3}\.\d)", r',"1,\1"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 4),
    "title": "Weekly report\n\n" + CLEAN,
    "padded title": "Weekly report,,\n,,\n" + CLEAN,
    "title above semicolons": "Bericht\n" + GERMAN,
    "title with a comma": "Bericht, Januar\n\n" + GERMAN,
    "null padding": CLEAN.replace("-03,", "-03\0,"),
    "empty rows": f"{HEADER}\n\n  \n,,\n{BODY},,\n",
    "padded names": f" date , köfte ,steak \n{BODY}",
    "separate accents": CLEAN.replace("ö", "o\u0308"),
    "other dates": re.sub(r"2024-01-(\d\d)", r"\1.01.2024", CLEAN),
    "serial dates": re.sub(r"2024-01-(\d\d)", r"453\1", CLEAN),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "footnote": CLEAN + "\nSource: the till\n",
    "index": TABLE.to_csv(),
    "total": CLEAN + f"Total,{TABLE['köfte'].sum()},{TABLE['steak'].sum()}\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_a_file_as_people_save_it_gives_the_same_result(text, wdro_command, save):
    clean = wdro_command(SOLVE, save("clean.csv", CLEAN))
    assert clean.json["decision"]["order"] == pytest.approx(ORDERS)
    assert wdro_command(SOLVE, save("other.csv", text)).json == clean.json


def test_workbooks_and_parquet_give_the_same_result(wdro_command, save, tmp_path):
    dated = TABLE.assign(date=pd.to_datetime(TABLE["date"]))
    with pd.ExcelWriter(tmp_path / "t.XLSX", engine="xlsxwriter") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="notes", index=False)
        dated.to_excel(book, sheet_name="data", index=False, startrow=2, startcol=1)
    dated.to_parquet(tmp_path / "t[1].parquet")
    clean = wdro_command(SOLVE, save("clean.csv", CLEAN)).json
    assert wdro_command(SOLVE, "t[1].parquet").json == clean
    assert wdro_command(SOLVE, "t.XLSX", "--sheet", "data").json == clean
    first = wdro_command(SOLVE, "t.XLSX")
    assert first.code == 2
    assert "--sheet" in first.err


@pytest.mark.parametrize(
    ("text", "option", "order"),
    [
        ("a;b\n1.234;1\n1.234;1\n", "--decimal comma", 1234),
        ('a,b\n"1,234",1\n"1,234",1\n', "--decimal point", 1234),
        ("a\n1,5\n2,5\n2,5\n", "--delimiter ;", 2.5),
        ("Details,Values,\na,b,c\n7,1,2\n7,1,2\n", "--header-row 2", 7),
        ("7,1\n7,1\n7,1\n", "--header-row 0", 7),
        ("a,b\n7,1\nn/a,1\n7,1\n", "--missing n/a", 7),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(text, option, order, wdro_command, save):
    refusal = wdro_command(SOLVE, save("t.csv", text))
    assert refusal.code == 2
    assert option.split()[0] in refusal.err
    orders = wdro_command(f"{SOLVE} t.csv {option}").json["decision"]["order"]
    assert next(iter(orders.values())) == pytest.approx(order)


def test_another_encoding_has_to_be_named(wdro_command, tmp_path):
    (tmp_path / "t.csv").write_bytes(CLEAN.encode("cp1252"))
    assert "--encoding" in wdro_command(SOLVE, "t.csv").err
    assert wdro_command(f"{SOLVE} t.csv --encoding cp1252").json["decision"]["order"] == pytest.approx(ORDERS)


@pytest.mark.parametrize("word", ["closed", "NaN", "inf", "1e999", "#N/A", "1_0"])
def test_a_stray_word_is_named_by_row_and_column(word, wdro_command, save):
    outcome = wdro_command(SOLVE, save("t.csv", "Title\n\n" + CLEAN.replace("7.75", word)))
    assert outcome.code == 2
    assert f"data row 5 (row 8 of the file), column 'köfte': {word!r}" in outcome.err


def test_a_word_that_fills_most_of_a_column_does_not_make_it_vanish(wdro_command, save):
    outcome = wdro_command(SOLVE, save("t.csv", {"a": range(6), "b": [3, 4, "-", "-", "-", "-"]}))
    assert outcome.code == 2
    assert "column 'b'" in outcome.err


def test_rows_with_empty_cells_are_counted(wdro_command, save):
    outcome = wdro_command(SOLVE, save("t.csv", CLEAN.replace("7.75", "").replace(",1900.0", "")))
    assert outcome.json["rows"] == 7
    assert "left out 2 of 9 rows for empty cells: data row 2 (steak), 5 (köfte)" in outcome.err


def test_columns_are_chosen_whatever_their_case(wdro_command, save):
    path = save("t.csv", CLEAN)
    assert list(wdro_command(SOLVE, path, "--columns", "STEAK", "Köfte").json["decision"]["order"]) == [
        "steak",
        "köfte",
    ]
    assert list(wdro_command(SOLVE, path, "--ignore", " Steak").json["decision"]["order"]) == ["köfte"]
    assert "has no column 'tofu'" in wdro_command(SOLVE, path, "--columns", "tofu").err


def test_a_plain_file_is_read_without_the_other_formats_libraries(save):
    file = save("t.csv", '"a, in kg";b\n' + "".join(f"{row};{row % 3}\n" for row in range(20)))
    script = "import sys, wdro.cli; wdro.cli.main(sys.argv[1:]); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script, "filter", file], text=True)
    assert printed.startswith("Kept all 20 rows")
    assert not {"pyarrow.parquet", "price_parser", "python_calamine", "sklearn", "matplotlib"} & set(printed.split())


def test_numbers_are_read_to_the_last_digit(wdro_command, save):
    values = np.random.default_rng(0).lognormal(0, 5, 50)
    assert wdro_command("filter --output out.csv --contamination 0", save("t.csv", {"a": values})).code == 0
    np.testing.assert_array_equal(np.loadtxt("out.csv", delimiter=",", skiprows=1, usecols=0), values)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.csv", "", "empty"),
        ("t.csv", "a,b\n", "no data rows"),
        ("t.csv", "a,b\nx,y\n", "no numeric column"),
        ("t.csv", "a,a\n1,2\n", "two columns are named 'a'"),
        ("t.csv", "a,b\n1,2\n3,4,5\n6,7\n", "row 3 has a cell in column 3"),
        ("t.csv", "a,b\n1,2,3\n4,5,6\n", "row 2 has a cell in column 3"),
        ("t.csv", 'a,b\n1,"2\n3,4\n', "quotes"),
        ("t.csv", "a,b\n1,\n,2\n", "every row"),
        ("t.xlsx", "a,b\n1,2\n", "not a readable workbook"),
        ("t.parquet", "a,b\n1,2\n", "not a readable Parquet file"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(name, text, cause, wdro_command, save):
    outcome = wdro_command(SOLVE, save(name, text))
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err
    assert name in outcome.err
