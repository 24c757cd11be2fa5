import sys

import numpy as np
import oracles
import pytest
import torch
from scipy.sparse.csgraph import laplacian

import torchgeom_rep as tg


def poincare(x, y):
    return np.arccosh(1 + 2 * np.sum((x - y) ** 2) / ((1 - x @ x) * (1 - y @ y)))


@pytest.fixture
def points():
    return torch.rand(90, 3, dtype=torch.float64) - 0.5


@pytest.mark.parametrize(
    ("metric", "oracle"),
    [("manhattan", "cityblock"), ("poincare", poincare), (lambda x, y: (x - y).abs().max(-1), "chebyshev")],
)
def test_neighbours_match_scipy(points, metric, oracle):
    found, (distances, indices) = (
        tg.knn(points, 4, metric=metric),
        oracles.nearest(oracles.distances(points, metric=oracle), 4),
    )
    np.testing.assert_array_equal(found.indices, indices)
    np.testing.assert_allclose(found.distances, distances)


def test_queries_in_batches_with_ties():
    points, queries = torch.randint(3, (2, 40, 3)).double()
    options = {"queries": queries, "batch": torch.arange(40) // 19, "query_batch": torch.arange(40) % 4}
    expected = oracles.nearest(oracles.distances(points, metric="cityblock", **options), 4)
    np.testing.assert_array_equal(tg.knn(points, 4, metric="manhattan", **options), expected)


def test_radius_graph_and_its_gradient(points):
    graph = tg.radius_graph(points.requires_grad_(), 0.15, metric="manhattan")
    centers, neighbors = np.nonzero(oracles.distances(points, metric="cityblock") <= 0.15)
    np.testing.assert_array_equal(graph.edge_index, [neighbors, centers])
    direct = (points[centers] - points[neighbors]).abs().sum()
    torch.testing.assert_close(*(torch.autograd.grad(total, points) for total in (graph.lengths.sum(), direct)))


@pytest.mark.parametrize("normalization", [None, "symmetric"])
def test_the_heat_kernel_laplacian_has_the_dense_spectrum(normalization):
    points = torch.rand(200, 3, dtype=torch.float64)
    dense = laplacian(np.exp(-((oracles.distances(points) / 0.3) ** 2)), normed=normalization is not None)
    found = tg.lowest_eigenpairs(tg.heat_kernel_laplacian(points, 0.3, normalization=normalization), 3)
    np.testing.assert_allclose(found.values, np.linalg.eigvalsh(dense)[:3], atol=1e-9)


def test_refusals(points, monkeypatch):
    with pytest.raises(ValueError, match="inside the unit ball"):
        tg.knn(3 * points, 2, metric="poincare")
    with pytest.raises(TypeError, match="one of width 1"):
        tg.knn(points, 2, metric=lambda x, y: x - y)
    monkeypatch.setitem(sys.modules, "pykeops.torch", None)
    with pytest.raises(ImportError, match="pip install pykeops"):
        tg.knn(points, 2, metric="manhattan")
