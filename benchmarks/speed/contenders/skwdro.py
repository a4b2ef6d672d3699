"""skwdro's linear models, by their exact solver or their entropic one."""

from skwdro.linear_models import LinearRegression, LogisticRegression

from benchmarks.speed import specification as spec


def fit(rows, family, solver):
    model = {"squared": LinearRegression, "logistic": LogisticRegression}[family]
    model(rho=spec.radius_of(family), solver=solver).fit(rows[:, :-1], rows[:, -1])
