"""Slow, plain float64 answers, and data to ask them about."""

import numpy as np
import torch
from scipy.spatial.distance import cdist

KINDS = ("gaussian", "clusters", "tight_clusters", "lattice", "copies", "outlier", "thin")


def sample(kind, count, width, seed=0):
    generator = torch.Generator().manual_seed(seed)
    noise = torch.randn(count, width, generator=generator)
    centers = torch.randn(5, width, generator=generator)[torch.randint(5, (count,), generator=generator)]
    return {
        "gaussian": noise,
        "clusters": noise + 6 * centers,
        "tight_clusters": 1e-5 * noise + centers,
        "lattice": noise.round(),
        "copies": noise[torch.randint(max(count // 4, 1), (count,), generator=generator)],
        "outlier": torch.cat([1e9 * noise[:1], noise[1:]]),
        "thin": noise * 0.5 ** torch.arange(width),
    }[kind]


def array(values):
    return values.detach().cpu().double().numpy() if isinstance(values, torch.Tensor) else np.asarray(values, float)


def distances(points, queries=None, metric="euclidean", batch=None, query_batch=None):
    """All pairs, with inf for those that may not be neighbours."""
    matrix = cdist(array(points if queries is None else queries), array(points), metric)
    if queries is None:
        np.fill_diagonal(matrix, np.inf)
    if batch is not None:
        matrix[array(batch if queries is None else query_batch)[:, None] != array(batch)] = np.inf
    return matrix


def nearest(matrix, k):
    indices = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    found = np.take_along_axis(matrix, indices, axis=1)
    return found, np.where(np.isinf(found), -1, indices)


def edges(graph):
    return set(map(tuple, graph.edge_index.T.tolist()))


def same_partition(first, second):
    pairs = set(zip(array(first), array(second), strict=True))
    return len(pairs) == len(set(array(first))) == len(set(array(second)))


def component_scores(adjacency, labels, num_reference, min_consistency=0.0, min_quality=0.0):
    """Precision, recall, quality and the number of edges, from a dense symmetric matrix."""
    is_reference = np.arange(len(labels)) < num_reference
    inside = np.triu(adjacency, 1) & (labels[:, None] == labels)
    mixed = inside & (is_reference[:, None] != is_reference)
    fundamental = np.zeros(len(labels), bool)
    for label in set(labels):
        members = labels == label
        r, e = (members & is_reference).sum(), (members & ~is_reference).sum()
        quality = mixed[members].sum() / max(inside[members].sum(), 1)
        fundamental[members] = 2 * min(r, e) / (r + e) > min_consistency and quality > min_quality
    quality = mixed.sum() / max(inside.sum(), 1)
    return fundamental[~is_reference].mean(), fundamental[is_reference].mean(), quality, inside.sum()
