import numpy as np
import pandas as pd
import pytest

RNG = np.random.default_rng(0)
SIZE, CITY = RNG.uniform(20, 90, 120), np.array(["Köln", "Köln", "Bonn", "Ulm"] * 30)
RENT = 10 * SIZE + 100 * (CITY == "Bonn") - 50 * (CITY == "Ulm") + RNG.normal(0, 1, 120)
FLATS = pd.DataFrame({"name": [f"flat {i}" for i in range(120)], "size": SIZE, "city": CITY, "rent": RENT})


def test_text_is_encoded_and_bad_rows_are_removed(wdro_command, save):
    dirty = FLATS.copy()
    dirty.loc[:5, "size"] *= 100
    dirty.loc[10, "city"] = " bonn"
    outcome = wdro_command("fit --target RENT --json", save("t.csv", dirty))
    assert outcome.json["coef"] == pytest.approx({"size": 10, "city=Bonn": 100, "city=Ulm": -50}, rel=0.02)
    assert [row["row"] for row in outcome.json["removed"]] == [1, 2, 3, 4, 5, 6]
    assert outcome.json["removed"][0]["reason"].startswith("size is")
    assert "ignored 'name'" in outcome.err


def test_predictions_follow_the_names_and_the_rows_of_the_second_file(wdro_command, save):
    save("t.csv", FLATS), save("new.csv", "CITY;Size\nUlm;50,5\nBonn;\nTrier;30\n")
    outcome = wdro_command("fit t.csv --target rent --predict new.csv --output out.csv --json")
    assert outcome.json["predictions"] == [pytest.approx(455, abs=1), None, pytest.approx(300, abs=1)]
    assert "'Trier' in data row 3" in outcome.err
    np.testing.assert_allclose(pd.read_csv("out.csv")["prediction"], [455, np.nan, 300], atol=1)


@pytest.mark.parametrize("names", [["cheap", "dear"], [0, 1], ["low", "mid", "high"]])
def test_classes_are_predicted_as_they_are_written(names, wdro_command, save):
    classes = pd.qcut(RENT, len(names), labels=names).tolist()
    save("t.csv", FLATS.assign(rent=classes))
    found = wdro_command("fit t.csv --target rent --predict t.csv --json").json
    assert (found["task"], found["classes"]) == ("classification", sorted(names))
    assert np.mean([a == b for a, b in zip(found["predictions"], classes, strict=True)]) > 0.75
    assert "Predictions:" in wdro_command("fit t.csv --target rent --predict t.csv").out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target price", "has no column 'price'"),
        ("--target name", "120 different values"),
        ("--target city --task regression", "column 'city': 'Köln' is not a finite number"),
        ("--target rent --output out.csv", "--predict"),
        ("--target rent --predict new.csv", "new.csv has no column 'city'"),
        ("--target rent --predict new.csv --output new.csv", "would replace"),
    ],
)
def test_a_mistake_is_named(options, cause, wdro_command, save):
    save("t.csv", FLATS), save("new.csv", {"size": [1, 2]})
    outcome = wdro_command(f"fit t.csv {options}")
    assert outcome.code == 2
    assert cause in outcome.err
