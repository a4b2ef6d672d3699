"""The Wasserstein GAN objective with the sup-norm penalty that makes it robust to outliers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wdro import checks

if TYPE_CHECKING:
    from torch import Tensor


def robust_gan_objective(real_scores: Tensor, fake_scores: Tensor, contamination: float) -> Tensor:
    """Return E f(real) − E f(fake) − 2ε‖f‖∞ for a critic f, as a differentiable PyTorch scalar.

    Its maximum over 1-Lipschitz critics is W₁^ε. The critic maximises it and the generator minimises it; keeping
    the critic Lipschitz is the caller's job. Adding a constant to f changes only the penalty, so the best constant
    is taken: 2‖f‖∞ becomes the range of the scores in the batch.

    Parameters
    ----------
    real_scores, fake_scores : torch.Tensor
        The critic's output on a batch of data and on a batch of generated samples.
    contamination : float
        An upper bound on the share of outliers in a batch. Zero gives the ordinary objective.

    Examples
    --------
    >>> import torch  # doctest: +SKIP
    >>> robust_gan_objective(torch.tensor([0.0, 8.0]), torch.tensor([0.0, 0.0]), 0.25)  # doctest: +SKIP
    tensor(2.)
    """
    contamination = checks.number(contamination, "contamination", below=1)
    for name, scores in (("real_scores", real_scores), ("fake_scores", fake_scores)):
        if not hasattr(scores, "numel"):
            raise TypeError(f"{name} must be a torch.Tensor, not {type(scores).__name__}")
        if scores.numel() == 0:
            raise ValueError(f"{name} is empty; it needs a score for each sample of the batch")
    highest = real_scores.max().maximum(fake_scores.max())
    lowest = real_scores.min().minimum(fake_scores.min())
    return real_scores.mean() - fake_scores.mean() - contamination * (highest - lowest)
