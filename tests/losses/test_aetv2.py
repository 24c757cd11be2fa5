import math

import geotorch
import pytest
import torch
from scipy.spatial.transform import Rotation

import torchgeom_rep as tg
from torchgeom_rep.native import library


@pytest.fixture(params=["kernels", "plain torch"])
def either_path(request, monkeypatch):
    if request.param == "plain torch":
        monkeypatch.setattr(library, "library_for", lambda device: None)


def svd_rotation(matrices):
    u, _, vh = torch.linalg.svd(matrices.double())
    return torch.cat([u[..., :2], u[..., 2:] * (u @ vh).det()[..., None, None]], -1) @ vh


def oracle(predicted, target):
    predicted, target = (
        m.double() / (m.double().det().sign() * m.double().det().abs() ** (1 / 3))[..., None, None]
        for m in (predicted, target)
    )
    relative = torch.linalg.solve(target, predicted)
    rotation = svd_rotation(relative)
    return ((rotation.diagonal(0, -2, -1).sum(-1) - 1) / 2).acos(), (relative - rotation).square().sum((-2, -1))


def homographies(*batch, dtype=torch.float64):
    """Well conditioned, at any angle, with either sign and many scales."""
    rotations = svd_rotation(torch.randn(*batch, 3, 3))
    return (rotations @ (torch.eye(3) + 0.15 * torch.randn(*batch, 3, 3)).double() * torch.randn(*batch, 1, 1)).to(
        dtype
    )


def turn(angle, dtype=torch.float32):
    return torch.from_numpy(Rotation.from_rotvec([angle * x / 3 for x in (1, -2, 2)]).as_matrix()).to(dtype)


def gradients(loss, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    return torch.autograd.grad(loss(*inputs).sum(), inputs)


def check_against_the_oracle(dtype, device):
    predicted, target = homographies(2, 301, dtype=dtype).to(device)
    angle, residual = oracle(predicted, target)
    tolerance = {"rtol": 1e-7, "atol": 1e-7} if dtype == torch.float64 else {"rtol": 1e-4, "atol": 1e-4}
    found = tg.AETv2Loss(0.3, "none").terms(predicted, target)
    torch.testing.assert_close(tuple(found), (angle + 0.3 * residual, angle, residual), check_dtype=False, **tolerance)
    for ours, theirs in zip(
        gradients(tg.aetv2_loss, predicted, target),
        gradients(lambda *x: sum(oracle(*x)).mean(), predicted, target),
        strict=True,
    ):
        torch.testing.assert_close(ours, theirs, **tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_kernels_match_an_svd(any_kernels, dtype):
    check_against_the_oracle(dtype, any_kernels)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_both_paths_match_an_svd(either_path, dtype):
    check_against_the_oracle(dtype, "cpu")


@pytest.mark.parametrize("stretch", [[1.0, 1.0, 1.0], [2.0, 2.0, 0.5], [1.5, 0.7, 1.1]])
def test_gradcheck_with_repeated_singular_values(either_path, stretch):
    target = homographies(2).requires_grad_()
    predicted = (-3 * target @ turn(1, torch.float64) * torch.tensor(stretch)).detach().requires_grad_()
    assert torch.autograd.gradcheck(tg.aetv2_terms, (predicted, target))
    assert torch.autograd.gradgradcheck(tg.aetv2_terms, (predicted, target))


@pytest.mark.parametrize("angle", [0, 1e-4, math.pi - 1e-4, math.pi])
def test_extreme_angles_in_float32(either_path, angle):
    assert float(tg.aetv2_loss(turn(angle), torch.eye(3))) == pytest.approx(angle, rel=3e-7, abs=3e-8)
    assert float(tg.rotation_angle(turn(angle))) == pytest.approx(angle, rel=3e-7, abs=3e-8)
    assert gradients(tg.aetv2_loss, turn(angle), torch.eye(3))[0].norm() < 1
    assert gradients(tg.rotation_angle, turn(angle))[0].norm() < 1


def test_a_perfect_prediction_costs_nothing(device):
    target = torch.cat(
        [homographies(99, dtype=torch.float32), torch.tensor([[[1, 0, 900], [0, 1, -700], [1e-4, 0, 1]]])]
    ).to(device)
    assert tg.aetv2_loss(-2 * target, target) == 0
    assert gradients(tg.aetv2_loss, target, target)[0].abs().max() < 1e-9


@pytest.mark.parametrize("scale", [-1, 1e30, -1e-30])
def test_scale_changes_nothing(either_path, scale):
    predicted, target = homographies(2, 9, dtype=torch.float32)
    torch.testing.assert_close(tg.aetv2_loss(predicted * scale, target / scale), tg.aetv2_loss(predicted, target))


SINGULAR = [
    torch.zeros(3, 3),
    torch.ones(3, 3),
    torch.diag(torch.tensor([1.0, 1.0, 0.0])),
    torch.arange(9.0).view(3, 3),
]


@pytest.mark.parametrize("predicted", SINGULAR)
def test_a_singular_prediction_has_a_small_gradient(either_path, predicted):
    assert tg.aetv2_loss(predicted, turn(1)) < 4e4
    assert 0 < gradients(tg.aetv2_loss, predicted, turn(1))[0].norm() < 10


def test_the_paths_agree_and_stay_bounded_on_the_way_to_singular(device, monkeypatch):
    stretches = torch.ones(60, 3, dtype=torch.float64)
    stretches[:, 2] = torch.logspace(0, -12, 60)
    predicted, target = turn(1, torch.float64) @ stretches.diag_embed(), torch.eye(3).double()
    found = gradients(lambda x: tg.aetv2_loss(x, target.to(device), reduction="none"), predicted.to(device))[0].cpu()
    assert found.norm(dim=(1, 2)).max() < 1e5
    monkeypatch.setattr(library, "library_for", lambda device: None)
    torch.testing.assert_close(found, gradients(lambda x: tg.aetv2_loss(x, target, reduction="none"), predicted)[0])


@pytest.mark.parametrize("value", [math.nan, math.inf])
@pytest.mark.parametrize("entry", range(9))
def test_nan_reaches_the_loss_and_gradient_of_its_sample_alone(either_path, value, entry):
    predicted, target = homographies(2, 5)
    predicted[3].view(-1)[entry] = value
    assert tg.aetv2_loss(predicted, target, reduction="none").isnan().tolist() == [False] * 3 + [True, False]
    assert gradients(tg.aetv2_loss, predicted, target)[0].isnan().any(2).any(1).tolist() == [False] * 3 + [True, False]


def test_eight_entries_broadcasting_and_reductions(either_path):
    entries = (torch.eye(3).flatten()[:8] + 0.1 * torch.randn(4, 1, 8)).double().requires_grad_()
    target = homographies(5).requires_grad_()
    each = tg.aetv2_loss(entries, target, reduction="none")
    matrices = torch.cat([entries, torch.ones(4, 1, 1)], -1).view(4, 1, 3, 3)
    torch.testing.assert_close(each, sum(oracle(matrices.expand(4, 5, 3, 3), target.expand(4, 5, 3, 3))))
    torch.testing.assert_close(tg.AETv2Loss(reduction="sum")(entries, target), each.sum())
    assert torch.autograd.gradcheck(tg.AETv2Loss(), (entries, target))
    assert tg.aetv2_loss(entries[:0], target, reduction="none").shape == (0, 5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_changes_nothing(either_path, dtype):
    predicted, target = homographies(2, 30, dtype=dtype)
    with torch.autocast("cpu", dtype):
        found = tg.aetv2_loss(predicted, target)
    assert found == tg.aetv2_loss(predicted.float(), target.float())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((torch.eye(2), torch.eye(3)), r"\[\.\.\., 8\], got \(2, 2\)"),
        ((torch.ones(2, 8), torch.ones(3, 8)), r"got \(2,\) and \(3,\)"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        tg.aetv2_loss(*arguments)


def test_nearest_rotation(either_path):
    matrices = torch.randn(200, 3, 3, dtype=torch.float64)
    torch.testing.assert_close(tg.nearest_rotation(matrices), svd_rotation(matrices))
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(tg.nearest_rotation, torch.stack([matrices[0], turn(2, torch.float64)]).requires_grad_())
    degenerate = torch.stack([*SINGULAR, -torch.eye(3)])
    rotations = tg.nearest_rotation(degenerate)
    torch.testing.assert_close(rotations @ rotations.mT, torch.eye(3).expand(5, 3, 3))
    torch.testing.assert_close(
        (rotations * degenerate).sum((1, 2)), (svd_rotation(degenerate) * degenerate).sum((1, 2)).float()
    )
    assert gradients(tg.nearest_rotation, degenerate)[0].isfinite().all()


@pytest.mark.parametrize("constrain", [geotorch.orthogonal, geotorch.sln])
def test_a_constrained_parameter_recovers_its_target(constrain):
    layer = torch.nn.Linear(3, 3, bias=False)
    constrain(layer, "weight")
    target = turn(2.5) * (1 if constrain is geotorch.orthogonal else torch.tensor([2, 0.8, 0.625]))
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 2000)
    for _ in range(2000):
        optimizer.zero_grad()
        tg.aetv2_loss(layer.weight, target).backward()
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(layer.weight * layer.weight.det().sign(), target, atol=2e-3, rtol=0)


def test_earlier_damping_bounds_the_gradient_and_keeps_the_loss(either_path):
    predicted, target = torch.nn.functional.normalize(torch.randn(2000, 9)).view(-1, 3, 3), torch.eye(3)
    damped, exact = tg.AETv2Loss(reduction="none", damp_below=0.3), tg.AETv2Loss(reduction="none")
    torch.testing.assert_close(damped(predicted, target), exact(predicted, target))
    assert gradients(damped, predicted, target)[0].norm(dim=(1, 2)).max() < 50
