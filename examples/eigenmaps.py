"""Embeds images of an object that slides and turns, with and without the redundancy filter."""

import argparse
import math

import torch
from matplotlib.figure import Figure
from scenes import comet

import torchgeom_rep as tg


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--output", default="eigenmaps.png")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    position, angle = 1.2 * torch.rand(arguments.images) - 0.6, math.pi / 2 * torch.rand(arguments.images)
    images = comet(position, torch.zeros_like(position), angle)

    figure = Figure(figsize=(9, 3.8), dpi=110, layout="constrained")
    for axes, threshold in zip(figure.subplots(1, 2), (None, 0.5), strict=True):
        found = tg.laplacian_eigenmaps(images, 2, redundancy_threshold=threshold)
        title = "plain" if threshold is None else "minimally redundant"
        correlations = torch.cat([found.embedding.T, position[None], angle[None]]).corrcoef().abs()
        print(f"{title}: {found}; correlation with position {correlations[0, 2]:.2f}, angle {correlations[1, 3]:.2f}")
        dots = axes.scatter(*found.embedding.T, s=3, c=angle.rad2deg(), linewidths=0)
        axes.set(title=title, xlabel="eigenvector 1", ylabel=f"eigenvector {found.kept[1] + 1}")
    figure.colorbar(dots, label="angle of the object (degrees)")
    figure.savefig(arguments.output)


if __name__ == "__main__":
    main()
