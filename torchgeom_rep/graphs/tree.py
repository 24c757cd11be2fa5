"""The exact Euclidean minimum spanning tree."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchgeom_rep.graphs.cells import Cells
from torchgeom_rep.graphs.cloud import Cloud
from torchgeom_rep.graphs.components import DisjointSets
from torchgeom_rep.graphs.graph import Graph, both_directions, graph_on
from torchgeom_rep.graphs.search import Search, Tags
from torchgeom_rep.inputs import TensorLike, as_points

_CANDIDATES = 8


class Tree(NamedTuple):
    """Each edge once, with its float64 length."""

    first: Tensor
    second: Tensor
    lengths: Tensor

    def nearest_distances(self) -> Tensor:
        """The distance from each node to its nearest neighbour, which is always along the tree."""
        nearest = self.lengths.new_full((len(self.lengths) + 1,), math.inf)
        return nearest.scatter_reduce_(0, torch.cat([self.first, self.second]), self.lengths.repeat(2), "amin")


def spanning_tree(points: TensorLike) -> Graph:
    """The minimum spanning tree of ``[N, D]`` points under Euclidean distance, as an undirected graph.

    Of equally long edges, the one with lower indices is preferred.

    >>> import torchgeom_rep as tg
    >>> tg.spanning_tree([[0.0], [3.0], [1.0]]).edge_index.tolist()
    [[2, 2, 0, 1], [0, 1, 2, 2]]
    """
    points = as_points(points, "points")
    cells = Cells.of(points)
    tree = boruvka(cells.cloud)
    originals, copies = cells.copy_edges()
    first, second = (
        torch.cat([cells.first_rows[tree.first], originals]),
        torch.cat([cells.first_rows[tree.second], copies]),
    )
    lengths = torch.nn.functional.pad(tree.lengths, (0, len(copies)))
    return graph_on(points, *both_directions(first, second, lengths, len(points)))


def boruvka(cloud: Cloud) -> Tree:
    """Repeatedly joins each component to its nearest, ordering edges by length and then by their ends."""
    count, device = len(cloud), cloud.ids.device
    nodes = torch.arange(count, device=device)
    exits, sets, roots = _Exits(cloud), DisjointSets(count, device), nodes
    edges, remaining = [nodes[:0]], count
    while remaining > 1:
        exits.update(roots)
        known = exits.targets != nodes
        shortest = exits.lengths.new_full((count,), math.inf)
        shortest = shortest.scatter_reduce_(0, roots, exits.lengths.where(known, math.inf), "amin")[roots]
        doubtful = ~known & (exits.lengths <= shortest)
        stuck = roots[doubtful].bincount(minlength=count) > 0
        if 2 * int(stuck.sum()) > remaining:
            # The largest component can wait for the others to reach it.
            exits.search(doubtful & (roots != roots.bincount().argmax()), roots)
            continue
        leaving = (known & (exits.lengths == shortest) & ~stuck[roots]).nonzero()[:, 0]
        keys = leaving.minimum(exits.targets[leaving]) * count + leaving.maximum(exits.targets[leaving])
        lowest = nodes.new_full((count,), count * count).scatter_reduce_(0, roots[leaving], keys, "amin")
        chosen = lowest[lowest < count * count].unique()
        edges.append(chosen)
        roots, remaining = sets.join(chosen // count, chosen % count), remaining - len(chosen)
    keys = torch.cat(edges)
    first, second = keys // count, keys % count
    return Tree(first, second, cloud.space.distances(cloud.points, first, cloud.points, second))


class _Exits:
    """Each point's nearest point outside its component, read from a list of candidates.

    When a point's candidates have all joined its component, its target is itself and its length a lower bound.
    """

    def __init__(self, cloud: Cloud) -> None:
        self.cloud = cloud
        self.distances, self.candidates = Search(cloud, cloud).nearest(_CANDIDATES)
        self.lengths, self.targets = self.distances[:, 0].clone(), self.candidates[:, 0].clone()
        self.open = torch.arange(len(cloud), device=cloud.ids.device)  # the points that have a target

    def update(self, roots: Tensor) -> None:
        stale = self.open[roots[self.targets[self.open]] == roots[self.open]]
        candidates = self.candidates[stale]
        found, places = ((roots[candidates] != roots[stale, None]) & (candidates >= 0)).max(1)
        places = places.where(found, _CANDIDATES - 1)
        self.lengths[stale] = self.distances[stale, places]
        self.targets[stale] = self.candidates[stale, places].where(found, stale)
        self.open = self.open[self.targets[self.open] != self.open]

    def search(self, wanted: Tensor, roots: Tensor) -> None:
        """Gives the wanted points new candidates."""
        columns = self.cloud.tagged(roots)
        # A cloud against itself costs half as much per row.
        rows = columns if 2 * int(wanted.sum()) > len(wanted) else columns.subset(wanted)
        distances, candidates = Search(rows, columns, Tags.DIFFERENT).nearest(_CANDIDATES)
        ids = rows.ids
        self.distances[ids], self.candidates[ids] = distances[ids], candidates[ids]
        self.lengths[ids], self.targets[ids] = distances[ids, 0], candidates[ids, 0]
        self.open = torch.cat([self.open, ids]).unique()
