import numpy as np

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


def test_on_clean_rows_it_keeps_all_and_flags_only_the_farthest():
    X = np.random.default_rng(1).normal(size=(500, 3))
    detector = W2Filter().fit(X)
    assert detector.inlier_mask_.all()
    assert np.flatnonzero(detector.predict(X) < 0).tolist() == [detector.outlier_scores_.argmax()]
    assert (W2Filter(contamination=0).fit_predict(X) == 1).all()
