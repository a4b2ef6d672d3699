"""What version 0.1.0 pickled still opens, and gives what it gave then."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import wdro

STORED = Path(__file__).parents[1] / "data" / "stored-0.1.0"
EXPECTED = json.loads((STORED / "expected.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def opened(name):
    """Opened, stored by this version, and opened again."""
    return pickle.loads(pickle.dumps(pickle.loads((STORED / f"{name}.pkl").read_bytes())))


@pytest.mark.parametrize("name", ["regressor", "classifier", "detector"])
def test_an_estimator_predicts_and_explains(name):
    demand = wdro.data.restaurant().iloc[:120, :4].astype(float)
    demand.iloc[::20, 0] *= 100
    model = opened(name)
    np.testing.assert_allclose(model.predict(demand), EXPECTED[name]["predict"])
    assert model.inlier_mask_.tolist() == EXPECTED[name]["kept"]
    assert model.explain(20).index[:1].tolist() == ([] if EXPECTED[name]["kept"][20] else ["calamari"])
    assert model.removal_ is None


def test_a_result_keeps_its_value_its_certificate_and_its_filter():
    result = opened("result")
    assert result.value == EXPECTED["result"]["value"]
    assert "true average cost" in str(result.certificate())
    data = result._model.ball.filtered
    np.testing.assert_allclose(data.scorer(data.source.values), data.scores)


@pytest.mark.parametrize("which", [0, 1], ids=["targets", "labels"])
def test_a_filter_with_targets_or_labels_gives_its_stored_scores(which):
    data = opened("supervised")[which]
    assert 10 < np.count_nonzero(~data.kept) < 40
    np.testing.assert_allclose(data.scorer(data.source.values), data.scores, atol=1e-12)


def test_no_import_is_needed_beforehand():
    script = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb'))[0].kept.size)"
    run = subprocess.run([sys.executable, "-c", script, STORED / "supervised.pkl"], capture_output=True, text=True)
    assert run.stdout == "120\n", run.stderr
