"""skfolio's portfolio, whose ball has the 1-norm and returns of at least −1."""

from skfolio.optimization import DistributionallyRobustCVaR

from benchmarks.speed import specification as spec


def portfolio(rows):
    model = DistributionallyRobustCVaR(spec.RISK_AVERSION, 1 - spec.TAIL, spec.radius_of("portfolio"))
    return model.fit(rows).problem_values_["objective"]
