"""Spoils an evaluation set in four ways, and prints every two-set measure side by side."""

import argparse

import numpy as np
from sklearn.datasets import load_digits

import torchgeom_rep as tg


def scenarios(points, classes, size):
    """By name, a reference and an evaluation set of ``size`` different rows each, from classes 0 to 9."""
    generator = np.random.default_rng(0)
    halves = np.array_split(generator.permutation(len(points)), 2)

    def draw(half, weights):
        chances = np.array(weights, float)[classes[halves[half]]]
        return points[generator.choice(halves[half], size, replace=False, p=chances / chances.sum())]

    seven = [1] * 7 + [0] * 3
    reference, same = draw(0, seven), draw(1, seven)
    noisy = same + (np.arange(size) < size // 10)[:, None] * generator.normal(size=same.shape) * 2 * points.std(0)
    evaluations = {
        "same distribution": same,
        "3 of 7 modes dropped": draw(1, [1] * 4 + [0] * 6),
        "3 modes invented": draw(1, [1] * 10),
        "10% outliers": noisy,
        "unequal density": draw(1, [8] * 2 + [1] * 5 + [0] * 3),
    }
    return {name: (reference, evaluation) for name, evaluation in evaluations.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="an .npz file of `points` and `classes` (default: scikit-learn's digits)")
    parser.add_argument("--samples", type=int, default=300, help="the points in each set")
    parser.add_argument("--draws", type=int, default=100, help="for the Geometry Score")
    arguments = parser.parse_args()
    points, classes = (
        (np.load(arguments.data)[key] for key in ("points", "classes"))
        if arguments.data
        else load_digits(return_X_y=True)
    )

    columns = {}
    for name, sets in scenarios(points.astype(np.float32), classes, arguments.samples).items():
        columns[name] = {"overlap": tg.overlap(*sets).score}
        for title, found in (("DCA", tg.dca(*sets)), ("GeomCA", tg.geomca(*sets))):
            columns[name] |= {f"{title} {score}": getattr(found, score) for score in ("precision", "recall", "quality")}
        columns[name] |= {f"ball {score}": value for score, value in tg.prdc(*sets).scores().items()}
        columns[name]["Geometry Score x 100"] = 100 * tg.geometry_score(*sets, num_draws=arguments.draws).score
    print("| |", " | ".join(columns), "|\n| --- |" + " --: |" * len(columns))
    for score in columns["same distribution"]:
        print(f"| {score} |", " | ".join(f"{column[score]:.2f}" for column in columns.values()), "|")


if __name__ == "__main__":
    main()
