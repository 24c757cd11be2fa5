"""Drops classes from an evaluation set one at a time, and plots the scores beside their chance levels."""

import argparse

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import torchgeom_rep as tg


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="an .npz file of `points` and `classes` (default: scikit-learn's digits)")
    parser.add_argument("--samples", type=int, default=2000, help="the most points in each set")
    parser.add_argument("--output", default="dropped_classes.png")
    arguments = parser.parse_args()
    points, classes = (
        (np.load(arguments.data)[key] for key in ("points", "classes"))
        if arguments.data
        else load_digits(return_X_y=True)
    )

    halves = np.array_split(np.random.default_rng(0).permutation(len(points)), 2)
    reference, evaluation = (rows[: arguments.samples] for rows in halves)
    names = np.unique(classes)
    figure = Figure(figsize=(10, 4), dpi=110, layout="constrained")
    for axes, measure, title in zip(
        figure.subplots(1, 2, sharey=True), (tg.dca, tg.geomca), ("DCA", "GeomCA"), strict=True
    ):
        remaining = [evaluation[classes[evaluation] >= name] for name in names]
        results = [measure(points[reference], points[rows]).scores() for rows in remaining]
        for score in ("precision", "recall", "quality", "overlap"):
            if score in results[0]:
                (line,) = axes.plot([result[score] for result in results], "o-", label=score)
                axes.plot([result.get(f"chance_{score}", 1) for result in results], ":", color=line.get_color())
                print(f"{title:7}{score:10}", *(f"{result[score]:.2f}" for result in results))
        axes.plot([], ":", color="grey", label="chance level")
        axes.set(title=title, xlabel="classes dropped from the evaluation set", ylim=(0, 1.05))
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(arguments.output)


if __name__ == "__main__":
    main()
