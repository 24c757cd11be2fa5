"""The neighbour graph that the spectral methods start from."""

import warnings

import torch
from torch import Tensor

from torchgeom_rep.graphs.cloud import Cloud
from torchgeom_rep.graphs.components import connected_components
from torchgeom_rep.graphs.graph import Graph
from torchgeom_rep.graphs.laplacian import Adjacency
from torchgeom_rep.graphs.neighbors import knn_graph
from torchgeom_rep.graphs.space import Space


class Neighborhood:
    """The symmetrised graph of ``k`` neighbours. Its nodes are in k-d order, which keeps their values in cache."""

    def __init__(self, points: Tensor, k: int) -> None:
        space, (prepared,) = Space.of(points)
        graph, order = knn_graph(prepared, k), Cloud.of(prepared, space).ids
        self._places, self._like = order.argsort(), points
        self.points, self.components = prepared[order], connected_components(graph)[order]
        self.adjacency = Adjacency.of(Graph(self._places[graph.edge_index], graph.lengths.double(), len(points)))
        if len(sizes := self.components.bincount()) > 1:
            warnings.warn(
                f"the graph of {k} neighbours has {len(sizes):,} components, the largest of {sizes[:5].tolist()} "
                "points, and the lowest eigenvectors only tell them apart; raise k, or analyse each of the result's "
                "components alone",
                stacklevel=3,
            )

    def by_point(self, values: Tensor) -> Tensor:
        """Values by node, handed back in the order of the user's points."""
        return self.returned(values[self._places])

    def returned(self, values: Tensor) -> Tensor:
        return (values.to(self._like.dtype) if torch.is_floating_point(values) else values).to(self._like.device)
