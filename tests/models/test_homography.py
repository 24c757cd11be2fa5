import numpy as np
import pytest
import torch
from scipy.ndimage import map_coordinates

import torchgeom_rep as tg

RAMP = torch.arange(24.0).view(1, 1, 4, 6)
CORNERS = torch.tensor([[1.0, 1, 1], [-1, 1, 1], [-1, -1, 1], [1, -1, 1]])


def moved_corners(homographies):
    moved = CORNERS @ homographies.mT
    return moved[..., :2] / moved[..., 2:]


def test_the_identity_and_whole_pixel_shifts():
    torch.testing.assert_close(tg.warp(RAMP, torch.eye(3)), RAMP)
    right, down = torch.eye(3).repeat(2, 1, 1)
    right[0, 2], down[1, 2] = 2 / 6, 2 / 4
    torch.testing.assert_close(tg.warp(RAMP, right), torch.nn.functional.pad(RAMP, (1, -1)))
    torch.testing.assert_close(tg.warp(RAMP, -3 * down), torch.nn.functional.pad(RAMP, (0, 0, 1, -1)))


def test_matches_scipy():
    image, homography = torch.rand(9, 13, dtype=torch.float64), tg.random_homographies(1)[0].double()
    y, x = np.meshgrid(*((2 * np.arange(size) + 1) / size - 1 for size in image.shape), indexing="ij")
    x, y, depth = np.tensordot(np.linalg.inv(homography), [x, y, np.ones_like(x)], 1)
    expected = map_coordinates(
        image, [((y / depth + 1) * 9 - 1) / 2, ((x / depth + 1) * 13 - 1) / 2], order=1, mode="grid-constant"
    )
    np.testing.assert_allclose(tg.warp(image[None, None], homography)[0, 0], expected, atol=1e-12)


def test_half_precision_images_are_warped_in_float32():
    homography = tg.random_homographies(1)
    with torch.autocast("cpu"):
        assert torch.equal(tg.warp(RAMP.bfloat16(), homography), tg.warp(RAMP, homography).bfloat16())


def test_corners_move_as_the_task_says():
    jitter = moved_corners(tg.random_homographies(4000, scale=0, turn=False)) - CORNERS[:, :2]
    assert (jitter.min(), jitter.max(), jitter.std()) == pytest.approx((-0.25, 0.25, 0.25 / 3**0.5), abs=0.003)
    scales = moved_corners(tg.random_homographies(4000, shift=0, turn=False)) / CORNERS[:, :2]
    assert (scales.min(), scales.max(), scales.std((1, 2)).max()) == pytest.approx((0.8, 1.2, 0), abs=0.003)
    turns, counts = tg.random_homographies(4000, scale=0, shift=0).unique(dim=0, return_counts=True)
    assert sorted(tg.rotation_angle(turns) / (torch.pi / 2)) == pytest.approx([0, 1, 1, 2])
    assert counts.min() > 900


def test_a_generator_leaves_the_global_one_alone():
    state = torch.get_rng_state()
    assert torch.equal(*(tg.random_homographies(3, generator=torch.Generator().manual_seed(1)) for _ in range(2)))
    assert torch.equal(state, torch.get_rng_state())
