import os
import zipfile

import duckdb
import numpy as np
import pandas as pd
import pytest

from wdro.cli import output

WORDS = ["=1+1", "+cmd", "@SUM(A1)", "-x", "{=A1}", "http://example.org", "<b>", "NA"]


@pytest.fixture
def table(save):
    amount = np.append(np.linspace(-5, 5, 31), 900)
    rows = {"=note": WORDS * 4, "id": [f"{i:04}" for i in range(32)], "amount": amount, "score": range(32)}
    save("t.csv", rows)
    return pd.DataFrame(rows)


def test_a_csv_gets_scores_and_flags_and_no_formulas(table, wdro_command):
    assert wdro_command("filter t.csv --output out.csv").code == 0
    written = pd.read_csv("out.csv", dtype={"id": str}, keep_default_na=False)
    assert list(written) == ["'=note", "id", "amount", "score", "wdro_score", "kept"]
    assert written["'=note"][:8].tolist() == ["'=1+1", "'+cmd", "'@SUM(A1)", "'-x", *WORDS[4:]]
    pd.testing.assert_frame_equal(written[["id", "amount", "score"]], table[["id", "amount", "score"]])
    assert written["kept"].tolist() == [True] * 31 + [False]
    assert written["wdro_score"].idxmax() == 31


def test_text_stays_text_in_a_workbook_and_in_parquet(table, wdro_command):
    assert wdro_command("filter t.csv -o out.xlsx").code == wdro_command("filter t.csv -o out.parquet").code == 0
    sheet = pd.read_excel("out.xlsx", engine="calamine", dtype={"id": str}, keep_default_na=False)
    for written in (sheet, duckdb.read_parquet("out.parquet").df()):
        pd.testing.assert_frame_equal(written[list(table)], table, check_dtype=False)
    with zipfile.ZipFile("out.xlsx") as book:
        assert not any(tag in book.read("xl/worksheets/sheet1.xml") for tag in (b"<f>", b"<f ", b"<hyperlink"))
        assert b"wdro_format_version" in book.read("docProps/custom.xml")
    assert (b"wdro_format_version",) in duckdb.sql("select key from parquet_kv_metadata('out.parquet')").fetchall()


def test_an_incomplete_row_is_written_without_a_verdict(wdro_command, save):
    assert wdro_command("filter -o out.csv", save("t.csv", "a,b\n1,2\n,3\n2,4\n3,5\n")).code == 0
    assert pd.read_csv("out.csv")["kept"].isna().tolist() == [False, True, False, False]


@pytest.mark.parametrize("name", ["t.csv", "./t.csv", "link.csv", "absent/out.csv", "out.docx"])
def test_an_output_never_replaces_the_input(name, table, wdro_command, tmp_path):
    os.link("t.csv", "link.csv")
    before = (tmp_path / "t.csv").read_bytes()
    assert wdro_command(f"filter t.csv --output {name}").code == 2
    assert (tmp_path / "t.csv").read_bytes() == before


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    def half_written(draft):
        draft.write_text("ne")
        raise OSError("disk full")

    (path := tmp_path / "out.csv").write_text("old")
    with pytest.raises(OSError, match="disk full"):
        output.write(path, half_written)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("out.csv", "old")]
