"""What a solve returns."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import cvxpy as cp
import numpy as np

from wdro import checks
from wdro.ambiguity import WassersteinBall
from wdro.certificates import Certificate
from wdro.checks import Array
from wdro.display import card
from wdro.filtering.removal import with_removal
from wdro.losses.expressions import evaluate
from wdro.losses.later_variables import later_ids
from wdro.problem.fixed_decision import WorstCase, distribution, worst_case_at
from wdro.problem.guarantee import Guarantee, Setting
from wdro.problem.model import CONFIDENCE, Model
from wdro.problem.terms import with_terms_solved
from wdro.reformulations.base import Optimum


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """An optimal decision. `result[x]` is the value of a variable, or of any expression in the variables.

    Attributes
    ----------
    value : float
        The worst-case expected loss of the decision.
    gap : float
        How far `value` may be above the optimum, in the units of the loss, measured from the answer's residuals.
    radius : float
    radius_price : float or None
        The growth of the optimum per unit of radius; None where a ball of radius zero does not tell.
    reformulation : str
    exact : bool
        False if only bounds were reached, as at a time limit or for some large second stages.
        The decision's worst case is then at most
        `value`, and the optimum is at least `lower_bound`.
    """

    value: float
    gap: float
    radius: float
    radius_price: float | None
    reformulation: str
    exact: bool
    _values: dict[int, Any]
    _model: Model
    _guarantee: Guarantee

    @staticmethod
    def of(model: Model, setting: Setting, optimum: Optimum, values: dict[int, Any]) -> Result:
        figures = (float(optimum.value), float(optimum.gap), model.ball.size, optimum.price, model.reformulation.name)
        return Result(*figures, bool(optimum.exact), values, model, Guarantee(model, setting, values))

    @property
    def lower_bound(self) -> float:
        """No decision has a worst case below this."""
        return self.value - self.gap

    def __repr__(self) -> str:
        shown = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if not each.name.startswith("_"))
        return with_removal(f"Result({', '.join(shown)})", self._model.ball.filtered.removal)

    def _repr_html_(self) -> str:
        decision = {v.name(): self[v] for v in self._model.loss.variables() if v.id in self._values}
        figures = {"worst-case cost": self.value, "gap": self.gap, "radius": self.radius, "dual": self.reformulation}
        return card("Optimal decision", decision | figures, str(self._model.ball.filtered.removal or ""))

    def __getitem__(self, expression: cp.Expression) -> Array:
        if not isinstance(expression, cp.Expression):
            raise TypeError(f"index a result by a cvxpy variable or expression, not by {expression!r}")
        for variable in expression.variables():
            if variable.id not in self._values:
                later = variable.id in later_ids([self._model.loss.free])
                fault = "a second-stage variable, with no single value" if later else "not a variable of this problem"
                raise KeyError(f"{variable.name()} is {fault}")
        return np.array(evaluate(with_terms_solved(expression, self._values), self._values))[()]

    def dual(self, constraint: cp.Constraint) -> Any:
        """A constraint's multiplier, as cvxpy's `dual_value`. With integer decisions, it is that with them held."""
        if any(dual.id not in self._values for dual in constraint.dual_variables):
            raise KeyError(f"{constraint} is not a constraint of this problem")
        duals = [np.array(self._values[dual.id])[()] for dual in constraint.dual_variables]
        return duals[0] if len(duals) == 1 else duals

    def certificate(
        self,
        lipschitz: float | None = None,
        confidence: float = CONFIDENCE,
        *,
        tails: str | float | None = None,
        unfiltered: bool = True,
    ) -> Certificate:
        """Bound the decision's true risk, and its excess over that of rival decisions.

        Parameters
        ----------
        lipschitz : float, optional
            The L of the bound 2Lτ, which covers the rivals whose Lipschitz constant is at most this. By default it
            covers every decision if the slope is constant or the constraints bound it, and else the best fit.
        confidence : float
            The chance that both bounds hold.
        tails : "sub-gaussian", "log-concave" or a number q, optional
            State that the clean population has lighter tails than a bounded covariance, for a sharper bound. The
            `scale` given to `w2project` then bounds its variance proxy, its covariance, or its q-th moments.
        unfiltered : bool
            If rows were removed, also find `unfiltered_loss`, which takes one more solve.
        """
        stated = None if lipschitz is None else checks.number(lipschitz, "lipschitz")
        confidence = checks.share(confidence, "confidence")
        return self._guarantee.certificate(self.value, self.gap, stated, confidence, tails, unfiltered)

    def worst_case_distribution(self) -> WorstCase:
        """A distribution in the ball under which the decision's expected loss is `value`."""
        return distribution(self._model.loss.at(self._values), self._model.ball)

    def worst_case(self, ball: WassersteinBall) -> WorstCase:
        """The worst case of this decision on another ball."""
        return worst_case_at(self._model.loss, ball, self._values)
