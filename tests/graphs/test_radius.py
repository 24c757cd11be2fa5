import numpy as np
import oracles
import pytest
import torch
from scipy.sparse.csgraph import connected_components

import torchgeom_rep as tg
from torchgeom_rep.graphs.thinning import thin


def check_radius(points, radius, **options):
    graph, matrix = tg.radius_graph(points, radius, **options), oracles.distances(points, **options)
    centers, neighbors = np.nonzero(matrix <= radius)
    np.testing.assert_array_equal(graph.edge_index.cpu(), [neighbors, centers])
    np.testing.assert_allclose(oracles.array(graph.lengths), matrix[centers, neighbors], rtol=1e-6)
    return graph, matrix <= radius


@pytest.mark.parametrize("kind", oracles.KINDS)
@pytest.mark.parametrize(("count", "width"), [(500, 2), (1100, 70)])
def test_edges_and_components_match_float64(device, kind, count, width):
    points = oracles.sample(kind, count, width).to(device)
    graph, adjacency = check_radius(points, np.quantile(oracles.distances(points), 0.01) * (1 + 1e-12))
    labels = tg.connected_components(graph)
    assert oracles.same_partition(labels, connected_components(adjacency)[1])
    assert labels.bincount().tolist() == sorted(labels.bincount().tolist(), reverse=True)


@pytest.mark.parametrize("radius", [0, 1, 2])
def test_the_boundary_is_inside(device, radius):
    check_radius(oracles.sample("lattice", 300, 4).to(device), radius)


def test_cosine_in_batches(device):
    check_radius(torch.randn(400, 5, device=device), 0.3, metric="cosine", batch=torch.randint(3, (400,)))


def test_no_cap_by_default(device):
    points = torch.rand(100, 3, device=device)
    assert tg.radius_graph(points, 2).edge_index.shape == (2, 9900)
    assert tg.radius_graph(points, float("inf"), loop=True).edge_index.shape == (2, 10_000)


@pytest.mark.parametrize("cap", [5, 1000])
def test_a_cap_keeps_the_nearest(device, cap):
    points = torch.rand(200, 2, device=device)
    distances, indices = oracles.nearest(oracles.distances(points), cap)
    graph = tg.radius_graph(points, 0.1, max_neighbors=cap)
    np.testing.assert_array_equal(graph.edge_index.cpu(), [indices[distances <= 0.1], np.nonzero(distances <= 0.1)[0]])


def test_an_edge_list_too_large_is_refused():
    with pytest.raises(ValueError, match=r"about [\d,]{14} edges would need about [\d,.]+ GB.*max_neighbors"):
        tg.radius_graph(torch.rand(300_000, 2), 2.0)


@pytest.mark.parametrize("radius", [0, 0.02, 0.3, 100])
def test_thinning_is_greedy_in_row_order(device, radius):
    points = torch.cat([oracles.sample("copies", 900, 2), torch.linspace(0, 9, 700)[:, None].expand(-1, 2)])
    near, kept = oracles.distances(points) <= radius, []
    for row in range(len(points)):
        if not near[row, kept].any():
            kept.append(row)
    assert thin(points.to(device), radius).tolist() == kept


def test_components_refuse_a_node_that_is_not_there():
    with pytest.raises(ValueError, match="nodes 0 to 1, got 0 to 5"):
        tg.connected_components(tg.Graph(torch.tensor([[0], [5]]), torch.ones(1), 2))
