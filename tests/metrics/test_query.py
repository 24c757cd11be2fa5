import itertools

import numpy as np
import oracles
import pytest
import reference
import torch
from scipy.spatial import Delaunay

import torchgeom_rep as tg

(NAME,) = [name for name in reference.EXPECTED if "queries" in reference.arrays(name)]


def test_matches_the_authors_program(device):
    data = reference.arrays(NAME, device)
    analysis = tg.dca(data["reference"].float(), data["evaluation"].float())
    found = analysis.query(data["queries"].float())
    theirs = dict(zip(analysis.labels.tolist(), data["dca_labels"].tolist(), strict=True)) | {-1: -1}
    for rule in ("conservative", "flexible"):
        assert (
            np.mean(np.array([theirs[label] for label in getattr(found, rule).tolist()]) == oracles.array(data[rule]))
            >= 0.9
        )


def test_neighbours_are_those_after_insertion(device):
    points, queries = oracles.sample("gaussian", 600, 2).double(), torch.randn(70, 2, dtype=torch.float64)
    found = tg.dca(*points.to(device).split(300), num_rays=300).query(queries.to(device))
    distances, nearest = oracles.nearest(oracles.distances(points, queries), 1)
    assert found.nearest.tolist() == nearest[:, 0].tolist()
    np.testing.assert_allclose(found.nearest_distances.cpu(), distances[:, 0])
    rows, owners = found.edge_index.cpu()
    torch.testing.assert_close(found.lengths.cpu(), (points[rows] - queries[owners]).norm(dim=1))
    exact = {
        (row, index)
        for index, query in enumerate(queries)
        for row in itertools.chain(*(s for s in Delaunay(torch.cat([points, query[None]])).simplices if 600 in s))
        if row != 600
    }
    assert 0.93 * len(exact) < len(oracles.edges(found))
    assert oracles.edges(found) <= exact


@pytest.mark.parametrize("num_rays", [0, 400])
def test_reach_is_the_mean_plus_the_deviation_of_edge_lengths(device, num_rays):
    points = oracles.sample("clusters", 700, 12).to(device)
    analysis, graph = tg.dca(*points.split(350), num_rays=num_rays), tg.delaunay_graph(points, num_rays=num_rays)
    lengths = graph.lengths[(analysis.labels[graph.edge_index] == 0).all(0)]
    assert float(analysis.query_index.reach[0]) == pytest.approx(float(lengths.mean() + lengths.std()), rel=0.01)


def test_an_analysed_point_returns_to_its_component(device):
    points = oracles.sample("clusters", 300, 5).to(device)
    analysis = tg.dca(*points.split(150), num_rays=100)
    found = analysis.query(points)
    assert found.nearest.tolist() == list(range(300))
    assert torch.equal(found.conservative, analysis.labels.where(analysis.components.fundamental[analysis.labels], -1))


def test_refusals():
    sets = torch.randn(2, 30, 3)
    with pytest.raises(ValueError, match="same width, got 4 and 3"):
        tg.dca(*sets, num_rays=0).query(torch.zeros(1, 4))
    with pytest.raises(ValueError, match="only an analysis from dca"):
        tg.geomca(*sets).query(sets[0])
