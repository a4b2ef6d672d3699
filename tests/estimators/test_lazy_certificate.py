import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import wdro
from wdro.estimators import WassersteinClassifier, WassersteinRegressor

X = np.random.default_rng(0).normal(size=(20_000, 3))
Y = X @ [[1, 0], [2, 1], [0, -1]] + np.random.default_rng(1).normal(size=(20_000, 2))
FITS = [
    (WassersteinRegressor, Y[:, 0]),
    (WassersteinRegressor, Y),
    (WassersteinClassifier, np.digitize(Y[:, 0], [-1, 1])),
]


@pytest.mark.parametrize(("kind", "y"), FITS)
def test_a_fit_certifies_nothing_until_it_is_asked(kind, y, monkeypatch):
    with monkeypatch.context() as patched:
        patched.delattr(wdro.Result, "certificate")
        model = kind().fit(X[:200], y[:200])
    assert model.certificate_.mean_loss < model.certificate_.risk_bound
    assert model.certificate_ is model.certificate_


def test_the_certificate_is_that_of_the_fit_whatever_has_changed_since():
    rows, targets = X.copy(), Y.copy()
    model = WassersteinRegressor(contamination=0).fit(rows, targets)
    rows[:], targets[:] = 0, 0
    model.set_params(loss="squared", radius=1)
    assert model.certificate_.mean_loss == pytest.approx(np.abs(model.predict(X) - Y).sum(axis=1).mean())


def test_a_new_fit_gets_a_new_certificate():
    model = WassersteinRegressor()
    with pytest.raises(NotFittedError):
        _ = model.certificate_
    first = model.fit(X[:200], Y[:200, 0]).certificate_
    assert model.fit(X[:200], 10 * Y[:200, 0]).certificate_.mean_loss == pytest.approx(10 * first.mean_loss, rel=1e-4)


def test_a_pickle_holds_the_certificate_and_not_the_kept_rows():
    model = WassersteinRegressor().fit(X, Y[:, 0])
    stored = pickle.dumps(model)
    assert X[7, 1].tobytes() not in stored
    assert pickle.loads(stored).certificate_.risk_bound == model.certificate_.risk_bound
