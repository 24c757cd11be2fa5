"""The rotation nearest to a matrix, and the angle of a rotation."""

from typing import Any

import torch
from torch import Tensor

from torchgeom_rep.native import library, ops


def as_matrices(value: Tensor, name: str, *, allow_entries: bool = False) -> Tensor:
    """``[..., 3, 3]`` matrices, in at least float32. Also the first ``[..., 8]`` entries, if allowed."""
    if not isinstance(value, Tensor) or value.is_complex():
        raise TypeError(
            f"{name} must be a real tensor, got {value.dtype if isinstance(value, Tensor) else type(value)}"
        )
    if value.shape[-2:] != (3, 3) and not (allow_entries and value.shape[-1:] == (8,)):
        shapes = "[..., 3, 3] or [..., 8]" if allow_entries else "[..., 3, 3]"
        raise ValueError(f"{name} must have shape {shapes}, got {tuple(value.shape)}")
    return value if value.dtype == torch.float64 else value.float()


def from_entries(entries: Tensor) -> Tensor:
    """``[..., 3, 3]`` matrices from their 9 entries, or from 8 and a last one of 1."""
    return torch.nn.functional.pad(entries, (0, 9 - entries.shape[-1]), value=1.0).unflatten(-1, (3, 3))


def multiply(a: Tensor, b: Tensor) -> Tensor:
    """The product of small matrices, which autocast and TF32 leave alone."""
    return (a[..., :, :, None] * b[..., None, :, :]).sum(-2)


def cofactors(matrices: Tensor) -> Tensor:
    return torch.linalg.cross(matrices.roll(-1, -2), matrices.roll(-2, -2))


def largest_entry(matrices: Tensor) -> Tensor:
    """``[..., 1, 1]``, without gradient, and 1 for a zero matrix."""
    largest = matrices.detach().abs().amax((-2, -1), keepdim=True)
    return largest.masked_fill(largest == 0, 1)


def _axial(matrices: Tensor) -> Tensor:
    skew = matrices - matrices.mT
    return torch.stack([skew[..., 2, 1], skew[..., 0, 2], skew[..., 1, 0]], dim=-1)


def _trace(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1).sum(-1)


def _identity(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def rotation_angle(rotations: Tensor) -> Tensor:
    """The ``[...]`` angles of ``[..., 3, 3]`` rotations, from 0 to pi, accurate and with finite gradients at both.

    >>> import torch, torchgeom_rep as tg
    >>> tg.rotation_angle(torch.tensor([[0.0, -1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]))
    tensor(1.5708)
    """
    rotations = as_matrices(rotations, "rotations")
    return torch.atan2(torch.linalg.vector_norm(_axial(rotations), dim=-1), _trace(rotations) - 1)


def nearest_rotation(matrices: Tensor) -> Tensor:
    """The rotation ``P`` that minimises ``|M - P|_F``, for each of ``[..., 3, 3]`` matrices ``M``.

    Its gradient divides by sums of singular values, so unlike that of an SVD it is sound when they repeat.

    >>> import torch, torchgeom_rep as tg
    >>> tg.nearest_rotation(torch.diag(torch.tensor([3.0, 2.0, -1.0]))).diag()
    tensor([1., 1., 1.])
    """
    return _nearest_rotation(as_matrices(matrices, "matrices"))


@ops.functional("nearest_rotation(Tensor matrices) -> Tensor", lambda matrices: matrices.new_empty(matrices.shape))
def _nearest_rotation(matrices: Tensor) -> Tensor:
    if library.library_for(matrices.device) is None:
        return _project_in_torch(matrices / largest_entry(matrices)).contiguous()
    rotations = matrices.new_empty(matrices.shape)
    ops.project_rotations(matrices.contiguous().view(-1, 9), rotations.view(-1, 9))
    return rotations


def _backward(ctx: Any, gradient: Tensor) -> Tensor:
    matrices, rotations = ctx.saved_tensors
    scale = largest_entry(matrices)
    stretch = multiply(rotations.mT, matrices / scale)
    sums = _trace(stretch)[..., None, None] * _identity(stretch) - stretch
    adjugate = cofactors(sums)
    # The determinant vanishes only where the nearest rotation is not unique.
    determinant = (sums * adjugate).sum(-1)[..., :1].clamp_min(torch.finfo(sums.dtype).eps)
    turn = (adjugate * _axial(multiply(rotations.mT, gradient))[..., None, :]).sum(-1) / determinant
    return torch.linalg.cross(rotations, turn[..., None, :]) / scale


torch.library.register_autograd(
    f"{ops.NAMESPACE}::nearest_rotation",
    _backward,
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs, output),
)


def _project_in_torch(matrices: Tensor) -> Tensor:
    """The method of csrc/common/rotation.h, for devices without kernels."""
    trace, axial, identity = _trace(matrices)[..., None, None], _axial(matrices)[..., None], _identity(matrices)
    rows = [torch.cat([trace, axial.mT], -1), torch.cat([axial, matrices + matrices.mT - trace * identity], -1)]
    shift = (3 * matrices.square().sum((-2, -1), keepdim=True)).sqrt().clamp_min(1)
    projector = torch.cat(rows, -2)
    projector = projector + shift * _identity(projector)
    for _ in range(28):
        projector = multiply(projector, projector)
        projector = projector / _trace(projector)[..., None, None]
    best = projector.diagonal(dim1=-2, dim2=-1).argmax(-1)[..., None, None]
    w, v = torch.nn.functional.normalize(projector.take_along_dim(best, -2), dim=-1).split([1, 3], -1)
    turn = torch.linalg.cross(identity.expand_as(matrices), v)
    return (2 * w**2 - 1) * identity + 2 * v.mT * v + 2 * w * turn
