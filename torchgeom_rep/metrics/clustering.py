"""DCA's distillation: clusters from the spanning tree."""

import numpy as np
import torch
from torch import Tensor

from torchgeom_rep.graphs.cloud import Cloud
from torchgeom_rep.graphs.components import DisjointSets
from torchgeom_rep.graphs.search import Search
from torchgeom_rep.graphs.tree import Tree
from torchgeom_rep.metrics.pool import Pool
from torchgeom_rep.native import ops


def distil(pool: Pool, tree: Tree, min_cluster_size: int) -> tuple[Tensor, Tensor]:
    """By cell: a name for its component, and whether it is noise. A noise cell is a component of its own."""
    copies = pool.cells.copies()
    clustered = _hdbscan(tree, copies, min_cluster_size)
    if clustered.any():
        kept = clustered[len(copies) :]
        roots = DisjointSets(len(copies), copies.device).join(tree.first[kept], tree.second[kept])
        return roots, ~clustered[: len(copies)]

    # The published method would call every point noise. Keep the bulk as one cluster instead.
    reference = torch.zeros_like(copies, dtype=torch.bool).index_fill_(0, pool.cells.of_row[pool.is_reference], True)
    kept = tree.lengths <= _longest_ordinary_edge(pool.cells.cloud.subset(reference))
    roots = DisjointSets(len(copies), copies.device).join(tree.first[kept], tree.second[kept])
    sizes = roots[pool.cells.of_row].bincount()
    # Pieces that tie for largest all stay, so that the order of the rows cannot matter.
    noise = sizes[roots] < sizes.max()
    return roots.where(~noise, torch.arange(len(roots), device=roots.device)), noise


def _hdbscan(tree: Tree, copies: Tensor, min_cluster_size: int) -> Tensor:
    """For each cell and then each edge, whether it lies in a selected cluster. This sequential step runs on the CPU."""
    lengths, order = tree.lengths.sort(stable=True)
    first, second, weights = tree.first[order].cpu(), tree.second[order].cpu(), copies.cpu()
    nodes = 2 * len(copies) - 1
    selected = weights.new_empty(nodes, dtype=torch.bool)
    scratch = DisjointSets(len(copies), weights.device).parents, torch.empty_like(weights), weights.new_empty(nodes, 8)
    ops.distil(first, second, lengths.cpu(), weights, min_cluster_size, *scratch, selected)
    cells, edges = selected.to(copies.device).split([len(copies), len(order)])
    return torch.cat([cells, torch.empty_like(edges).scatter_(0, order, edges)])


def _longest_ordinary_edge(reference: Cloud) -> float:
    """Tukey's upper fence of the distances from each distinct reference point to the nearest other one."""
    if len(reference) < 2:
        return 0.0
    nearest = Search(reference, reference).nearest(1)[0][reference.ids, 0]
    lower, upper = np.percentile(nearest.cpu().numpy(), [25, 75])
    return float(upper + 1.5 * (upper - lower))
