"""Train one Wasserstein GAN with and without the sup-norm penalty, on a ring with 10% outliers.

Needs the `torch` extra. Run `python examples/robust_gan.py [SEED ...]`.
"""

import sys

import torch
from torch import nn

from wdro.transport import robust_gan_objective, wasserstein

ROWS, BATCH, STEPS, CRITIC_STEPS = 5000, 256, 1200, 4
OUTLIER_SHARE = 0.1
PENALTY = 0.13  # above the outlier share, which varies from batch to batch


def ring(rows):
    angle = 2 * torch.pi * torch.rand(rows)
    return torch.stack([angle.cos(), angle.sin()], dim=1) + 0.1 * torch.randn(rows, 2)


def dirty_ring():
    outliers = round(OUTLIER_SHARE * ROWS)
    return torch.cat([ring(ROWS - outliers), 4 + 0.3 * torch.randn(outliers, 2)])


def network(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 48), nn.ReLU(), nn.Linear(48, 48), nn.ReLU(), nn.Linear(48, outputs))


def slope_penalty(critic, real, fake):
    """Penalise slopes above 1 between real and generated samples."""
    between = torch.lerp(real, fake, torch.rand(len(real), 1)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slope.norm(dim=1) - 1).relu().square().mean()


def train(data, contamination):
    """Return 5,000 samples of a generator trained on `data`."""
    generator, critic = network(2, 2), network(2, 1)
    generator_step = torch.optim.Adam(generator.parameters(), 1e-3, betas=(0.5, 0.9), fused=True)
    critic_step = torch.optim.Adam(critic.parameters(), 2e-3, betas=(0.5, 0.9), fused=True)
    decay = torch.optim.lr_scheduler.LinearLR(generator_step, 1.0, 0.02, STEPS)
    for _ in range(STEPS):
        for _ in range(CRITIC_STEPS):
            real, fake = data[torch.randint(len(data), (BATCH,))], generator(torch.randn(BATCH, 2)).detach()
            objective = robust_gan_objective(critic(real), critic(fake), contamination)
            critic_step.zero_grad()
            (5 * slope_penalty(critic, real, fake) - objective).backward()
            critic_step.step()
        generator_step.zero_grad()
        robust_gan_objective(critic(real), critic(generator(torch.randn(BATCH, 2))), contamination).backward()
        generator_step.step()
        decay.step()
    return generator(torch.randn(5000, 2)).detach()


def compare(seed):
    """Return, without and with the penalty, the share of samples beyond radius 2 and W₁ to the clean ring."""
    results = {}
    for name, contamination in (("plain", 0.0), ("robust", PENALTY)):
        torch.manual_seed(seed)
        samples = train(dirty_ring(), contamination)
        results[name] = (samples.norm(dim=1) > 2).float().mean().item(), wasserstein(samples[:1000], ring(1000)).value
    return results


if __name__ == "__main__":
    torch.set_num_threads(1)
    for seed in map(int, sys.argv[1:] or [0]):
        for name, (outliers, distance) in compare(seed).items():
            print(f"seed {seed}  {name:6}  outliers {outliers:6.2%}  distance to the clean ring {distance:.3f}")
