import numpy as np
import oracles
import pytest
import reference
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist

import torchgeom_rep as tg


@pytest.mark.parametrize(("name", "case"), reference.cases("geomca"))
def test_matches_the_authors_program(device, name, case):
    data = reference.arrays(name, device)
    found = tg.geomca(data["reference"].float(), data["evaluation"].float(), **case["arguments"])
    for score in ("precision", "recall", "consistency", "quality", "num_edges"):
        assert getattr(found, score) == pytest.approx(case[score], rel=1e-12)
    assert len(found.components.size) == case["num_components"]


@pytest.mark.parametrize("kind", oracles.KINDS)
def test_matches_a_dense_graph(device, kind):
    points = oracles.sample(kind, 500, 4)
    found = tg.geomca(*points.to(device).split([180, 320]), min_consistency=0.5, min_quality=0.4)
    adjacency = oracles.distances(points) <= found.epsilon * (1 + 1e-14)
    labels = connected_components(adjacency)[1]
    assert oracles.same_partition(found.labels, labels)
    expected = oracles.component_scores(adjacency, labels, 180, 0.5, 0.4)
    assert (found.precision, found.recall, found.quality, found.num_edges) == pytest.approx(expected)


@pytest.mark.parametrize("count", [301, 3001])
def test_epsilon_is_a_percentile_of_nonzero_distances(device, count):
    points = oracles.sample("copies", count, 16)
    distances = pdist(points)
    found = tg.geomca(points.to(device), points[:9].to(device), percentile=5)
    assert found.epsilon == pytest.approx(np.percentile(distances[distances > 0], 5), rel=0.02)


def test_a_collapsed_reference_has_epsilon_zero(device):
    found = tg.geomca(torch.ones(50_000, 3, device=device), torch.ones(50_000, 3, device=device))
    assert (found.epsilon, found.precision, found.recall) == (0, 1, 1)


def test_thinned_rows_have_no_label(device):
    sets = (torch.tensor(rows, device=device)[:, None] for rows in ([0.0, 0.4, 3.0], [0.9, 0.8]))
    found = tg.geomca(*sets, epsilon=1, sparsify=0.5)
    assert found.labels.tolist() == [0, -1, 1, 0, -1]
    assert (found.precision, found.recall, found.outliers.reference.tolist()) == (1, 0.5, [2])
