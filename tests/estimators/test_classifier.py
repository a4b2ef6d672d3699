import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from wdro.estimators import WassersteinClassifier


def classes(n=600, seed=0, bad=0.2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    y = X @ [2, -1, 0] + rng.logistic(size=n) > 0
    X[: int(bad * n)] = [9, -5, 0] + 0.3 * X[: int(bad * n)]
    y[: int(bad * n)] = False
    return X, y


def test_at_radius_zero_it_is_logistic_regression_on_the_kept_rows():
    X, y = classes()
    model = WassersteinClassifier(radius=0).fit(X, y)
    peer = LogisticRegression(C=1e12, tol=1e-10).fit(X[model.inlier_mask_], y[model.inlier_mask_])
    assert not model.inlier_mask_[:120].any()
    np.testing.assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("radius", ["auto", "certified", "cv", 0.01])
@pytest.mark.filterwarnings("ignore:at a radius of")
def test_the_certificate_holds_for_every_radius(radius):
    model, (X, y) = WassersteinClassifier(radius=radius).fit(*classes()), classes(20_000, seed=1, bad=0)
    risk, best = log_loss(y, model.predict_proba(X)), np.logaddexp(0, (1 - 2 * y) * (X @ [2, -1, 0])).mean()
    assert risk <= model.certificate_.risk_bound
    assert risk - best <= (model.certificate_.excess_risk if radius == "certified" else 0.02)


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_many_named_classes_with_sentinels(loss):
    X, y = load_wine(return_X_y=True)
    names, dirty = np.array(["barolo", "grignolino", "barbera"])[y], X.copy()
    dirty[::6, 12] = -9999
    model = WassersteinClassifier(loss=loss).fit(dirty, names)
    assert not model.inlier_mask_[::6].any()
    assert model.score(X, names) > 0.97
    assert hasattr(model, "predict_proba") == (loss == "logistic")


def test_units_offsets_and_order_do_not_matter():
    (X, y), order = classes(), np.random.default_rng(1).permutation(600)
    moved = ((X + 1e3) * [1e-9, -1e9, 1])[:, ::-1]
    first, second = WassersteinClassifier().fit(X, y), WassersteinClassifier().fit(moved[order], y[order])
    np.testing.assert_allclose(second.predict_proba(moved), first.predict_proba(X), atol=1e-4)


def test_a_rare_class_is_still_predicted():
    X, rare = np.random.default_rng(0).normal(size=(1000, 4)), np.arange(1000) < 15
    X[rare, 0] += 5
    X[-150:, 0] = 9999
    assert WassersteinClassifier().fit(X, rare).predict(X[rare]).mean() > 0.85


@pytest.mark.parametrize(("loss", "radius"), [("logistic", 0.5), ("hinge", 1.0)])
def test_a_radius_that_leaves_only_a_constant_is_reported(loss, radius):
    with pytest.warns(UserWarning, match="best classifier is a constant"):
        model = WassersteinClassifier(loss=loss, radius=radius).fit(*classes())
    np.testing.assert_allclose(model.coef_, 0, atol=1e-5)
