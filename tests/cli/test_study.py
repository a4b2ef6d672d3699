import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd

import wdro

STUDY = "study newsvendor t.csv --holding 1 --backorder 9 --contamination 0.1 --splits holdout"
HOSTILE = "<script>alert(1)</script> $x^$ 俊"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_is_self_contained_and_its_cells_stay_text(wdro_command, save, tmp_path):
    demand, spoiled = wdro.studies.corrupt(wdro.data.restaurant()[["steak", "lamb"]][:200], 0.05, random_state=0)
    save("t.csv", demand.set_axis([HOSTILE, HOSTILE + "2"], axis=1).assign(note="<img src=x>"))
    found = wdro_command(f"{STUDY} --contamination 0.2 --injected 0,0.1 --report r.html --output c.csv --json").json
    page = Page((tmp_path / "r.html").read_text("utf-8"))
    assert "script" not in dict(page.tags)
    assert all(words in page.text for words in (HOSTILE, "<img src=x>", "Filter + WDRO", "at most 20% of the rows"))
    assert ("meta", {"name": "wdro-format-version", "content": "1"}) in page.tags
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")]
    images = [base64.b64decode(re.fullmatch(r"data:image/svg\+xml;base64,(.*)", link)[1]) for link in links]
    assert len(images) == 6
    assert any(HOSTILE in "".join(ElementTree.fromstring(image).itertext()) for image in images)

    assert {row["row"] - 1 for row in found["removed"]} >= set(spoiled.nonzero()[0])
    table = pd.read_csv("c.csv")
    assert len(table) == len(found["comparison"]) == 8
    cost = table[table["injected"] == 0.1].set_index("method")["cost"]
    assert cost["filter+wdro"] < cost["sample-average"] / 2


def test_outputs_may_not_collide(wdro_command, save):
    save("t.csv", {"a": range(20)})
    assert "would replace" in wdro_command(f"{STUDY} --report t.csv").err
    assert "would replace" in wdro_command(f"{STUDY} --output c.csv --checkpoint c.csv").err


def test_a_table_dirtier_than_stated_is_flagged_once_and_in_the_report(wdro_command, save, tmp_path):
    save("t.csv", wdro.studies.corrupt(wdro.data.restaurant()[:100], 0.25, random_state=0)[0])
    outcome = wdro_command(f"{STUDY} --radius 1 --report r.html")
    assert outcome.err.count("warning") == 1
    assert "Caution:</strong> 25% of the rows" in (tmp_path / "r.html").read_text("utf-8")


def test_the_certified_radius_can_be_a_candidate(wdro_command, save):
    save("t.csv", demand := wdro.data.restaurant()[["steak", "lamb"]][:100])
    found = wdro_command(f"{STUDY} --radius 0,certified --injected 0 --methods filter+wdro --json").json
    tau = wdro.models.newsvendor(wdro.w2project(demand, 0.1), "certified", holding=1, backorder=9).ball.size
    np.testing.assert_allclose([row["radius"] for row in found["radii"]], [0, tau])
