"""Chooses where to cut a dendrogram of codes so that its clusters are states."""

import numpy as np
from numpy.typing import NDArray

_CLEAR_GAP = 2.0


def graph_sizes(merges: NDArray[np.float64], steps: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The roadmap's edges and weak components after 0, 1, 2... merges, given the ``[A, 2]`` codes of the actions."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    count = len(merges) + 1
    linked: list[list[set[int]]] = [[set() for _ in range(count)] for _ in range(2)]  # successors, predecessors
    components, slots = DisjointSet(range(count)), list(range(count))
    for start, end in steps.tolist():
        linked[0][start].add(end)
        linked[1][end].add(start)
        components.merge(start, end)
    edges, sizes = len(steps), [(len(steps), components.n_subsets)]
    for pair in merges[:, :2].astype(int).tolist():
        # Moving the cluster with fewer edges keeps the total work near linear.
        moved, kept = sorted(
            (slots[each] for each in pair), key=lambda slot: len(linked[0][slot]) + len(linked[1][slot])
        )
        for forward, backward in (linked, linked[::-1]):
            for other in forward[moved]:
                backward[other].remove(moved)
                if other == kept or other in forward[kept]:
                    edges -= 1
                else:
                    forward[kept].add(other)
                    backward[other].add(kept)
            forward[moved] = set()
        slots.append(kept)
        components.merge(moved, kept)
        sizes.append((edges, components.n_subsets))
    table = np.array(sizes)
    return table[:, 0], table[:, 1]


def best_cut(merges: NDArray[np.float64], steps: NDArray[np.int64], max_components: int, rest_is_exact: bool) -> float:
    """A height between two merges: the one with the most ``edges * log(next height / this height)``.

    ``rest_is_exact`` tells that no pair without action differs at all.
    """
    edges, components = (column[:-1] for column in graph_sizes(merges, steps))
    above = merges[:, 2]
    below = np.concatenate([[0], above[:-1]])
    possible = (above > below) & (components <= max_components) & (edges > 0)
    if not possible.any():
        raise ValueError(
            f"no cut leaves an edge and at most max_components={max_components} components; "
            "raise it, or add action pairs"
        )
    # The ratios of the very lowest heights are large by chance.
    ratios = above / np.maximum(below, np.quantile(above[above > 0], 0.25) / 2)
    exact, noisy = np.flatnonzero(possible & (below == 0)), np.flatnonzero(possible & (below > 0))
    best = noisy[np.argmax(edges[noisy] * np.log(ratios[noisy]))] if len(noisy) else exact[0]
    # Equal codes mean either that there is no noise, or only that pairs share their observations.
    if len(exact) and rest_is_exact and ratios[best] < _CLEAR_GAP:
        best = exact[0]
    return float(np.sqrt(below[best]) * np.sqrt(above[best]) or above[best] / 2)
