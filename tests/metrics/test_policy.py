import pytest
import torch

import torchgeom_rep as tg


def test_active_latents_rank_above_unused_ones():
    scores = tg.latent_disentanglement(lambda codes: codes[:, [0, 2, 3, 5]].tanh(), 6, num_samples=800)
    assert scores[[0, 2, 3, 5]].min() > 0.2 > 0.05 > scores[[1, 4]].abs().max()


def test_an_affine_decoder_is_locally_linear():
    assert tg.local_linearity(torch.nn.Linear(5, 7).double(), 5) < 1e-25


def test_a_parabola_has_its_closed_form_error():
    # The variance of u^2 for u uniform within r is 4 r^4 / 45.
    assert tg.local_linearity(torch.square, 1, radius=0.5) == pytest.approx(4 * 0.5**4 / 45, rel=0.05)
