"""The graph type, and lengths that carry gradients back to the points."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from torchgeom_rep.graphs.space import directions


@dataclass(frozen=True, eq=False)
class Graph:
    """Edges between ``num_nodes`` points, sorted by centre. An undirected graph lists both directions.

    Attributes:
        edge_index: ``[2, E]`` int64. Row 0 is the neighbour and row 1 the centre, as in torch-cluster and PyG.
        lengths: ``[E]``, differentiable with respect to the points.
        num_nodes: The number of points.

    >>> import torchgeom_rep as tg
    >>> tg.knn_graph([[0.0], [1.0], [3.0]], k=1)
    Graph(num_nodes=3, num_edges=3)
    """

    edge_index: Tensor
    lengths: Tensor
    num_nodes: int

    def __repr__(self) -> str:
        return f"{type(self).__name__}(num_nodes={self.num_nodes}, num_edges={self.edge_index.shape[1]})"


def graph_on(points: Tensor, neighbors: Tensor, centers: Tensor, lengths: Tensor) -> Graph:
    """Hands the kernels' edges back on the device of the user's ``points``."""
    edge_index = torch.stack([neighbors, centers]).to(points.device)
    return Graph(edge_index, with_gradient(lengths, points, edge_index[0], points, edge_index[1]), len(points))


def both_directions(
    first: Tensor, second: Tensor, lengths: Tensor, num_nodes: int, loop: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """Neighbours, centres and lengths of undirected edges, sorted by centre and then by neighbour."""
    loops = torch.arange(num_nodes if loop else 0, device=first.device)
    keys, order = torch.cat([first * num_nodes + second, second * num_nodes + first, loops * (num_nodes + 1)]).sort()
    return keys % num_nodes, keys // num_nodes, torch.cat([lengths, lengths, lengths.new_zeros(len(loops))])[order]


def with_gradient(
    lengths: Tensor, a: Tensor, a_rows: Tensor, b: Tensor, b_rows: Tensor, cosine: bool = False
) -> Tensor:
    """The known distances from ``a[a_rows]`` to ``b[b_rows]``, as a function of ``a`` and ``b``. Padding is inf."""
    lengths = lengths.to(torch.promote_types(a.dtype, b.dtype)).to(a.device)
    if not (torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)):
        return lengths
    if cosine:
        a, b = directions(a), directions(b)
    return _KnownLengths.apply(lengths, a, a_rows, b, b_rows, cosine)


class _KnownLengths(torch.autograd.Function):
    """Stores no ``[E, D]`` differences. A length of zero gets a gradient of zero."""

    @staticmethod
    def forward(ctx: Any, known: Tensor, a: Tensor, a_rows: Tensor, b: Tensor, b_rows: Tensor, cosine: bool) -> Tensor:
        lengths = known.clone()
        ctx.save_for_backward(lengths, a, a_rows, b, b_rows)
        ctx.cosine = cosine
        return lengths

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        lengths, a, a_rows, b, b_rows = ctx.saved_tensors
        lengths, a_rows, b_rows, gradient = lengths.flatten(), a_rows.flatten(), b_rows.flatten(), gradient.flatten()
        a_gradient, b_gradient = torch.zeros_like(a), torch.zeros_like(b)
        for edges in ((lengths > 0) & lengths.isfinite()).nonzero()[:, 0].split(max(2**20 // a.shape[1], 1)):
            i, j = a_rows[edges], b_rows[edges]
            slopes = a[i] - b[j] if ctx.cosine else (a[i] - b[j]) / lengths[edges, None]
            pulls = slopes * gradient[edges, None]
            a_gradient.index_add_(0, i, pulls.to(a.dtype))
            b_gradient.index_add_(0, j, pulls.to(b.dtype), alpha=-1)
        return None, a_gradient, None, b_gradient, None, None
