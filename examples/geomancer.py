"""Plots GEOMANCER's error against the number of points, for products of spheres and rotation groups."""

import argparse

from matplotlib.figure import Figure

import torchgeom_rep as tg

PRODUCTS = (["S2", "S2"], ["S2", "SO3"], ["S1", "S2", "S2"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, nargs="+", default=[2000, 10_000, 30_000, 100_000])
    parser.add_argument("--output", default="geomancer.png")
    arguments = parser.parse_args()
    figure = Figure(figsize=(5.5, 3.8), dpi=110, layout="constrained")
    axes = figure.subplots()
    for factors in PRODUCTS:
        errors = []
        for count in arguments.points:
            sample = tg.sample_product(factors, count, rotate=True)
            found = tg.geomancer(sample.points, sample.dim, num_eigenvalues=3)
            errors.append(tg.subspace_error(found.subspaces, sample.tangents).mean())
            print(
                f"{' x '.join(factors)}, {count:,} points: dimensions {found.dims}, error {errors[-1]:.2f}", flush=True
            )
        axes.plot(arguments.points, errors, "o-", label=" x ".join(factors))
    axes.set(xscale="log", xlabel="points", ylabel="mean error (rad)", ylim=(0, None))
    axes.legend(frameon=False)
    figure.savefig(arguments.output)


if __name__ == "__main__":
    main()
