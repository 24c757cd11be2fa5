"""Exact nearest neighbours, and the graphs built from them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from torchgeom_rep.graphs.cloud import Cloud
from torchgeom_rep.graphs.graph import Graph, both_directions, with_gradient
from torchgeom_rep.graphs.keops import FORMULAS, Formula, FormulaSearch
from torchgeom_rep.graphs.search import Search, Tags
from torchgeom_rep.graphs.space import Space
from torchgeom_rep.inputs import TensorLike, as_ids, as_integer, as_number, as_points, check_alike, check_choice
from torchgeom_rep.native.library import kernel_device

Metric = str | Formula


class Neighbors(NamedTuple):
    """``[N, k]`` distances and int64 indices, nearest first."""

    distances: Tensor
    indices: Tensor


def knn(
    points: TensorLike,
    k: int,
    *,
    queries: TensorLike | None = None,
    metric: Metric = "euclidean",
    batch: TensorLike | None = None,
    query_batch: TensorLike | None = None,
) -> Neighbors:
    """The ``k`` nearest points to each point or query, as float64 direct differences would find them.

    Ties go to the lower index. Without ``queries``, a point is not its own neighbour.

    Args:
        points: ``[N, D]``.
        k: Any number below ``N``, or up to ``N`` with ``queries``.
        queries: ``[Q, D]`` points whose neighbours are wanted instead.
        metric: ``"euclidean"``, or ``"cosine"`` for one minus the cosine similarity. Under it a zero vector is at
            distance 0 from other zero vectors and 1 from everything else. With KeOps, also ``"manhattan"``,
            ``"poincare"``, or a function that gives the distance between two KeOps LazyTensors.
        batch: ``[N]`` integers in any order. Only points of the same group are neighbours, and a group that is
            too small is padded with distance inf and index -1.
        query_batch: ``[Q]``, the group of each query.

    >>> import torchgeom_rep as tg
    >>> tg.knn([[0.0], [1.0], [3.0]], k=2).indices.tolist()
    [[1, 2], [0, 2], [1, 0]]
    """
    points = as_points(points, "points")
    if queries is not None:
        queries = as_points(queries, "queries")
        check_alike(points, "points", queries, "queries")
    k = _as_k(k, len(points), counts_self=queries is not None)
    search = _search(points, metric, batch, queries, query_batch)
    distances, indices = search.nearest(k)
    indices = indices.to(points.device)
    centers = torch.arange(len(indices), device=points.device)[:, None].expand(-1, k)
    return Neighbors(search.lengths(distances, indices, centers), indices)


def knn_graph(
    points: TensorLike, k: int, *, metric: Metric = "euclidean", batch: TensorLike | None = None, loop: bool = False
) -> Graph:
    """The directed graph with an edge to each of ``[N, D]`` points from its ``k`` nearest, nearest first.

    With ``loop``, a point is the first of its own ``k`` neighbours. The other arguments are those of `knn`.

    >>> import torchgeom_rep as tg
    >>> tg.knn_graph([[0.0], [1.0], [3.0]], k=1).edge_index.tolist()
    [[1, 0, 1], [0, 1, 2]]
    """
    points = as_points(points, "points")
    return _nearest_graph(points, _as_k(k, len(points), counts_self=loop), math.inf, metric, batch, loop)


def radius_graph(
    points: TensorLike,
    radius: float,
    *,
    metric: Metric = "euclidean",
    batch: TensorLike | None = None,
    loop: bool = False,
    max_neighbors: int | None = None,
) -> Graph:
    """The graph that joins ``[N, D]`` points at most ``radius`` apart.

    It is undirected, unless ``max_neighbors`` limits each centre to its nearest. The other arguments are those
    of `knn_graph`.

    >>> import torchgeom_rep as tg
    >>> tg.radius_graph([[0.0], [1.0], [3.0]], radius=1.0).edge_index.tolist()
    [[1, 0], [0, 1]]
    """
    points, radius = as_points(points, "points"), as_number(radius, "radius", 0)
    if max_neighbors is not None:
        k = min(as_integer(max_neighbors, "max_neighbors", 1), len(points))
        return _nearest_graph(points, k, radius, metric, batch, loop)
    search = _search(points, metric, batch)
    return _graph(points, search, *search.within(radius, loop))


def _as_k(k: int, count: int, *, counts_self: bool) -> int:
    k = as_integer(k, "k", 1)
    needed = k + (not counts_self)
    if count < needed:
        raise ValueError(f"k={k} needs at least {needed} points, got {count}; lower k")
    return k


def _nearest_graph(
    points: Tensor, k: int, radius: float, metric: Metric, batch: TensorLike | None, loop: bool
) -> Graph:
    search = _search(points, metric, batch)
    distances, neighbors = search.nearest(max(k - loop, 1), radius)
    centers = torch.arange(len(points), device=neighbors.device)[:, None]
    if loop:
        distances = torch.nn.functional.pad(distances, (1, 0))[:, :k]
        neighbors = torch.cat([centers, neighbors], dim=1)[:, :k]
    edges = [values.flatten() for values in (neighbors, centers.expand(-1, k), distances)]
    if batch is not None or radius < math.inf:
        found = (edges[0] >= 0).nonzero()[:, 0]
        edges = [values[found] for values in edges]
    return _graph(points, search, *edges)


def _graph(
    points: Tensor, search: "MetricSearch | FormulaSearch", neighbors: Tensor, centers: Tensor, known: Tensor
) -> Graph:
    edge_index = torch.stack([neighbors, centers]).to(points.device)
    return Graph(edge_index, search.lengths(known, edge_index[0], edge_index[1]), len(points))


def _search(
    points: Tensor,
    metric: Metric,
    batch: TensorLike | None,
    queries: Tensor | None = None,
    query_batch: TensorLike | None = None,
) -> "MetricSearch | FormulaSearch":
    if not callable(metric):
        check_choice(metric, "metric, if not a function,", ("euclidean", "cosine", *FORMULAS))
    if (query_batch is not None) != (batch is not None and queries is not None):
        raise ValueError("query_batch must be given exactly when both batch and queries are")
    sets, tags, device = [points] if queries is None else [points, queries], None, kernel_device(points.device)
    if batch is not None:
        groups = [as_ids(batch, "batch", len(points), device)]
        if query_batch is not None:
            groups.append(as_ids(query_batch, "query_batch", len(sets[1]), device))
        tags = list(torch.cat(groups).unique(return_inverse=True)[1].int().split([len(ids) for ids in groups]))
    return (
        FormulaSearch(metric, sets, tags)
        if callable(metric) or metric in FORMULAS
        else MetricSearch(metric, sets, tags)
    )


class MetricSearch:
    """Neighbours among the first of ``sets`` for the last, under a metric that the kernels have."""

    def __init__(self, metric: str, sets: list[Tensor], tags: list[Tensor] | None) -> None:
        self.points, self.queries = sets[0], sets[-1]
        self.space, prepared = Space.of(*sets, cosine=metric == "cosine")
        columns = Cloud.of(prepared[0], self.space, tags[0] if tags else None)
        rows = columns if len(sets) == 1 else Cloud.of(prepared[1], columns.frame, tags[1] if tags else None)
        self.search = Search(rows, columns, Tags.EQUAL if tags else Tags.ANY)

    def nearest(self, k: int, radius: float = math.inf) -> tuple[Tensor, Tensor]:
        distances, indices = self.search.nearest(k, self.space.from_metric(radius))
        return self.space.to_metric(distances), indices

    def within(self, radius: float, loop: bool) -> tuple[Tensor, Tensor, Tensor]:
        first, second, distances = self.search.radius_pairs(self.space.from_metric(radius))
        return both_directions(first, second, self.space.to_metric(distances), len(self.points), loop)

    def lengths(self, known: Tensor, neighbors: Tensor, centers: Tensor) -> Tensor:
        """The known distances, on the user's device and with gradients."""
        return with_gradient(known, self.points, neighbors, self.queries, centers, self.space.cosine)
