import numpy as np
import oracles
import pytest
import torch
from scipy.sparse.csgraph import minimum_spanning_tree

import torchgeom_rep as tg
from torchgeom_rep.graphs import cells


@pytest.mark.parametrize("kind", oracles.KINDS)
@pytest.mark.parametrize(("count", "width"), [(1, 2), (2, 2), (9, 1), (600, 2), (1100, 30)])
def test_lengths_match_scipy(device, kind, count, width):
    points = oracles.sample(kind, count, width).double().to(device)
    tree = tg.spanning_tree(points)
    # SciPy reads 0 as no edge, and zero-length edges add no weight.
    distinct = np.unique(oracles.array(points), axis=0)
    matrix = np.nan_to_num(oracles.distances(distinct), posinf=0)
    expected = np.sort(minimum_spanning_tree(matrix * 1e9).data) / 1e9
    lengths = np.sort(oracles.array(tree.lengths))[::2]
    np.testing.assert_allclose(lengths[lengths > 0], expected, rtol=1e-12)
    assert len(lengths) == count - 1
    assert not tg.connected_components(tree).any()


def test_ties_prefer_low_indices(device):
    square = torch.tensor([[0, 0], [0, 1], [1, 1], [1, 0]], device=device)
    assert {edge for edge in oracles.edges(tg.spanning_tree(square)) if edge[0] < edge[1]} == {(0, 1), (0, 3), (1, 2)}


def test_negative_zero_is_a_copy_of_zero(device):
    assert len(cells.Cells.of(torch.tensor([[0.0, 1.0], [-0.0, 1.0]], device=device))) == 1


def test_colliding_hashes_do_not_merge_points(monkeypatch):
    monkeypatch.setattr(cells.ops, "hash_rows", lambda points, hashes: hashes.zero_())
    assert cells.Cells.of(torch.tensor([[2.0], [1.0], [2.0], [3.0]])).of_row.tolist() == [0, 1, 0, 2]
