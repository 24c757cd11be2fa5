import itertools
import math

import numpy as np
import oracles
import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

import torchgeom_rep as tg
from torchgeom_rep.manifold.roadmap_cut import graph_sizes

STATES = torch.cartesian_prod(torch.arange(5.0), torch.arange(4.0))
MOVES = (torch.cdist(STATES, STATES, p=1) == 1).nonzero()


def grid_roadmap(noise, moves=MOVES, **options):
    pairs = torch.cat([moves.repeat(4, 1), torch.arange(20)[:, None].expand(-1, 2)])
    before, after = STATES[pairs.T] + noise * torch.randn(2, len(pairs), 2)
    actions = STATES[pairs[:, 1]] - STATES[pairs[:, 0]]
    return tg.latent_space_roadmap(before, after, pairs[:, 0] != pairs[:, 1], actions=actions, **options)


def state_edges(roadmap):
    states = torch.cdist(roadmap.codes, STATES).argmin(1)
    assert len(states) == 20
    return set(map(tuple, states[roadmap.graph.edge_index.T].tolist()))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [0, 0.001, 0.03, 0.08])
def test_a_noisy_grid_is_recovered_exactly(noise, seed):
    torch.manual_seed(seed)
    assert state_edges(grid_roadmap(noise)) == set(map(tuple, MOVES.tolist()))


@pytest.mark.parametrize("seed", range(4))
def test_pairs_from_one_walk_share_their_observations(seed):
    generator, walk = np.random.default_rng(seed), [0]
    for _ in range(1200):
        walk.append(int(generator.choice(MOVES[MOVES[:, 0] == walk[-1], 1])))
    codes = STATES[walk] + 0.03 * torch.randn(len(walk), 2)
    roadmap = tg.latent_space_roadmap(codes[:-1], codes[1:], [True] * 1200)
    assert state_edges(roadmap) == set(itertools.pairwise(walk))


def test_plans_are_all_the_shortest_paths():
    roadmap = grid_roadmap(0.03)
    for start, goal in itertools.product(STATES[::3], repeat=2):
        plans, (across, up) = roadmap.plan(start, goal), (goal - start).abs().int().tolist()
        assert len({tuple(plan.nodes.tolist()) for plan in plans}) == len(plans) == math.comb(across + up, up)
        for plan in plans:
            assert len(plan.actions) == across + up
            torch.testing.assert_close(plan.codes.round(), torch.cat([start[None], start + plan.actions.cumsum(0)]))
    assert len(roadmap.plan(STATES[0], STATES[-1], max_plans=2)) == 2


def test_no_path_and_uncovered_codes_are_reported():
    roadmap = grid_roadmap(0.03, MOVES[MOVES[:, 0] < MOVES[:, 1]])
    with pytest.warns(UserWarning, match="no path"):
        assert roadmap.plan(STATES[5], STATES[0]) == []
    with pytest.warns(UserWarning, match="no node covers start"):
        assert roadmap.plan([-7, 0], STATES[1])
    assert roadmap.locate([[0.02, 1.0], [0.5, 0.5]]).covered.tolist() == [True, False]


def test_separate_pieces_need_max_components():
    moves = MOVES[(MOVES < 8).sum(1) != 1]
    assert state_edges(grid_roadmap(0.03, moves, max_components=2)) == set(map(tuple, moves.tolist()))
    with pytest.raises(ValueError, match="add action pairs"):
        grid_roadmap(0.03, MOVES[:0])


def test_the_scan_counts_every_cut():
    merges = linkage(oracles.array(torch.randn(80, 2)), "average", "cityblock")
    steps = np.stack([np.arange(25), 40 + np.arange(25)], axis=1)
    expected = []
    for height in [0, *merges[:, 2]]:
        labels = fcluster(merges, height, "distance") - 1
        graph = coo_array((np.ones(25), tuple(labels[steps].T)), shape=(labels.max() + 1,) * 2)
        expected.append((len({(a, b) for a, b in labels[steps] if a != b}), connected_components(graph)[0]))
    assert list(zip(*graph_sizes(merges, steps), strict=True)) == expected
