"""The Wasserstein regulariser: equation 6 of Nietert, Goldfeld and Shafiee (2024)."""

from __future__ import annotations

from wdro.ambiguity import WassersteinBall
from wdro.losses import Loss
from wdro.problem.fixed_decision import worst_case


def wasserstein_regularizer(loss: Loss, ball: WassersteinBall) -> float:
    """How far the worst case over a ball exceeds the mean loss on its center, at the decision that the variables hold.

    If the ball is known to hold the true distribution, the ball's optimal decision costs at most twice this more
    than that one. This needs no Lipschitz constant; see docs/mathematics.md for the losses that it covers.

    Examples
    --------
    >>> from wdro import losses
    >>> squared = losses.regression([1.0], kind="squared")
    >>> ball = WassersteinBall([[0, 3], [0, -3]], radius=1, order=2, metric=[float("inf"), 1])
    >>> round(wasserstein_regularizer(squared, ball), 6)  # (3 + 1)² − 3²
    7.0
    """
    worst = worst_case(loss, ball).value
    return max(0.0, worst - worst_case(loss, WassersteinBall(ball.center, radius=0)).value)
