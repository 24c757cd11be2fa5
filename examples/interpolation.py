"""Trains an autoencoder on images of a turning object, and compares its trajectories with true and random ones."""

import argparse
import math

import torch
from torch import nn

import torchgeom_rep as tg

SIDE = 20
# Four balls of different brightness, so that every pose looks different.
BALLS = torch.tensor([[0.55, 0, 0], [0, 0.55, 0], [0, 0, 0.55], [-0.3, -0.3, -0.3]])
COLORS = torch.tensor([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [0.5, 0.5, 0.5]])


def render(poses):
    """``[..., 3 * SIDE * SIDE]`` images of the object in the poses of ``[..., 4]`` quaternions."""
    w, v = poses[..., None, :1], poses[..., None, 1:].expand(*poses.shape[:-1], 4, 3)
    centers = BALLS + 2 * torch.linalg.cross(v, torch.linalg.cross(v, BALLS.expand_as(v)) + w * BALLS)
    pixels = torch.cartesian_prod(*[torch.linspace(-1, 1, SIDE)] * 2)
    spread = 0.06 * (1 + centers[..., 2:])  # nearer balls look larger
    return (COLORS.T @ (-(centers[..., None, :2] - pixels).square().sum(-1) / spread).exp()).flatten(-2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--output", default="interpolation.png")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    encoder = nn.Sequential(nn.Linear(3 * SIDE**2, 128), nn.SiLU(), nn.Linear(128, 16))
    model = nn.Sequential(encoder, nn.Linear(16, 128), nn.SiLU(), nn.Linear(128, 3 * SIDE**2))
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    for _ in range(arguments.steps):
        images = render(nn.functional.normalize(torch.randn(64, 4)))
        optimizer.zero_grad()
        nn.functional.mse_loss(model(images), images).backward()
        optimizer.step()

    poses = tg.rotation_trajectories(200, 36, angle=math.pi)
    with torch.no_grad():
        scores = tg.compare_interpolation(poses, encoder(render(poses)))
    print("space   arc length  curvature  torsion")
    for space, each in scores.items():
        print(f"{space:7}", *(f"{values.mean():10.2f}" for values in each))
    tg.plot_interpolation(scores).savefig(arguments.output)


if __name__ == "__main__":
    main()
