"""Connected components."""

import torch
from torch import Tensor

from torchgeom_rep.graphs.graph import Graph
from torchgeom_rep.graphs.space import for_kernels
from torchgeom_rep.native import ops


class DisjointSets:
    """Sets of nodes, each named by its lowest member."""

    def __init__(self, num_nodes: int, device: torch.device) -> None:
        self.parents = torch.arange(num_nodes, dtype=torch.int32, device=device)

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        """Unites the ends of each edge, and returns the name of every node's set."""
        roots = torch.empty_like(self.parents, dtype=torch.int64)
        ops.join_components(first.contiguous(), second.contiguous(), self.parents, roots)
        return roots

    def roots(self) -> Tensor:
        no_edges = self.parents.new_empty(0, dtype=torch.int64)
        return self.join(no_edges, no_edges)


def first_with_value(values: Tensor, num_values: int) -> Tensor:
    """For each value below ``num_values``, the first index that holds it, or ``len(values)``."""
    indices = torch.arange(len(values), device=values.device)
    return values.new_full((num_values,), len(values)).scatter_reduce_(0, values, indices, "amin")


def sum_by(groups: Tensor, values: Tensor, num_groups: int) -> Tensor:
    """Sums the rows of ``[N, C]`` values in each group."""
    return values.new_zeros(num_groups, values.shape[1]).scatter_add_(0, groups[:, None].expand_as(values), values)


def label_by_size(names: Tensor) -> Tensor:
    """Renames sets from 0, largest first. Of two equal sets, the one that appears first comes first."""
    sizes = names.bincount()
    order = (first_with_value(names, len(sizes)) - sizes * (len(names) + 1)).argsort()
    return torch.empty_like(order).scatter_(0, order, torch.arange(len(order), device=names.device))[names]


def checked_edges(graph: Graph) -> Tensor:
    """The ``edge_index`` of a graph that a user may have built."""
    if not isinstance(graph, Graph):
        raise TypeError(f"graph must be a Graph, got a {type(graph).__name__}; build one with knn_graph or Graph")
    edges = graph.edge_index
    if edges.ndim != 2 or len(edges) != 2 or edges.is_floating_point():
        raise ValueError(f"graph.edge_index must be [2, E] integers, got {tuple(edges.shape)} {edges.dtype}")
    low, high = map(int, edges.aminmax()) if edges.numel() else (0, -1)
    if low < 0 or high >= graph.num_nodes:
        raise ValueError(f"graph.edge_index must name nodes 0 to {graph.num_nodes - 1}, got {low} to {high}")
    return edges.long()


def connected_components(graph: Graph) -> Tensor:
    """The ``[N]`` int64 component of each node, ignoring the direction of edges. Component 0 is the largest.

    >>> import torchgeom_rep as tg
    >>> tg.connected_components(tg.radius_graph([[0.0], [5.0], [6.0]], radius=1.0)).tolist()
    [1, 0, 0]
    """
    edges = for_kernels(checked_edges(graph))
    return label_by_size(DisjointSets(graph.num_nodes, edges.device).join(*edges)).to(graph.edge_index.device)
