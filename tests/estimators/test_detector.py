import numpy as np
import pytest

from wdro.estimators import W2Filter


def test_it_flags_the_outliers_and_estimates_the_moments_without_them():
    covariance = np.array([[4, 1.8], [1.8, 1]])
    X = np.random.default_rng(0).multivariate_normal([10, -3], covariance, 2000)
    X[:100] += [-5, 5]
    detector = W2Filter()
    assert np.flatnonzero(detector.fit_predict(X) < 0).tolist() == list(range(100))
    np.testing.assert_allclose(detector.location_, X[100:].mean(axis=0))
    np.testing.assert_allclose(detector.covariance_, covariance, rtol=0.1)
    new = [[10, -3], [13, -1.5], [5, 2], [1e6, 0]]
    assert detector.predict(new).tolist() == [1, 1, -1, -1]
    assert (np.diff(detector.score_samples(new)) < 0).all()


def test_on_clean_rows_it_flags_none_but_still_flags_a_new_far_row():
    X = np.random.default_rng(1).normal(size=(500, 3))
    detector = W2Filter().fit(X)
    assert detector.inlier_mask_.all()
    assert (detector.predict(X) == 1).all()
    assert detector.predict([[0, 20, 0]]).tolist() == [-1]


@pytest.mark.filterwarnings("ignore::wdro.ContaminationWarning")
@pytest.mark.parametrize("contamination", [0, 0.02, 0.08, 0.2])
def test_it_flags_exactly_the_rows_that_it_removes(contamination):
    X = np.random.default_rng(2).normal(size=(500, 3))
    X[:40, 0] += 50
    X[40:80, 1] *= 1000
    detector = W2Filter(contamination).fit(X)
    np.testing.assert_array_equal(detector.predict(X) == 1, detector.inlier_mask_)
