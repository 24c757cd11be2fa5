"""Small rendered images for the examples."""

import torch


def comet(x, y, angle, side=24):
    """``[N, side, side]`` pictures of a lopsided object at ``(x, y)``, within -1 to 1, turned by ``angle``."""
    axis = torch.linspace(-1, 1, side)
    across, down = axis - x[:, None, None], axis[:, None] - y[:, None, None]
    cosine, sine = angle.cos()[:, None, None], angle.sin()[:, None, None]
    along, beside = cosine * across + sine * down, cosine * down - sine * across
    head = (-((along - 0.12) ** 2 + beside**2) / 0.05).exp()
    return head + 0.6 * (-((along + 0.12) ** 2) / 0.08 - beside**2 / 0.02).exp()
