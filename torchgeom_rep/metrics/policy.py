"""Measures of a policy's generative model (Ghadirzadeh et al., JMLR 2022)."""

from collections.abc import Callable

import torch
from torch import Tensor

from torchgeom_rep.inputs import TensorLike, as_integer, as_number, as_points, seeded
from torchgeom_rep.metrics.prdc import prdc

Decoder = Callable[[Tensor], TensorLike]

_CODES_AT_ONCE = 1024


@torch.no_grad()
def _decode(decoder: Decoder, codes: Tensor, device: torch.device | str | None) -> Tensor:
    like = next(decoder.parameters(), codes) if isinstance(decoder, torch.nn.Module) else codes
    blocks = codes.to(device or like.device, like.dtype).split(_CODES_AT_ONCE)
    outcomes = torch.cat([as_points(decoder(block), "the decoder's output", flatten=True) for block in blocks])
    if len(outcomes) != len(codes):
        raise ValueError(f"the decoder must give one row for each of {len(codes)} codes, got {len(outcomes)}")
    return outcomes


def latent_disentanglement(
    decoder: Decoder,
    latent_dim: int,
    *,
    num_samples: int = 2000,
    device: torch.device | str | None = None,
    seed: int = 0,
) -> Tensor:
    """``[latent_dim]``: how much fixing each latent narrows the outcomes without making them unrealistic.

    A latent scores `prdc`'s precision minus its recall, with ``k=3``, between decoded standard normal codes and
    decoded codes with that latent fixed. The score is the mean over five values from -1.5 to 1.5.

    Args:
        decoder: Turns ``[B, latent_dim]`` codes into ``[B, ...]`` outcomes. Put a module in evaluation mode first.
        latent_dim: The width of the codes.
        num_samples: The size of each set.
        device: Where the codes go. By default, to a module's parameters or else the CPU.
        seed: Fixes the codes.

    >>> import torchgeom_rep as tg
    >>> (tg.latent_disentanglement(lambda codes: codes[:, :2], 3) > 0.5).tolist()
    [True, True, False]
    """
    shape = (6, as_integer(num_samples, "num_samples", 4), as_integer(latent_dim, "latent_dim", 1))
    prior, *others = torch.randn(shape, device="cpu", generator=seeded(seed))
    reference = _decode(decoder, prior, device)
    scores = [0.0] * latent_dim
    for latent in range(latent_dim):
        for codes, value in zip(others, (-1.5, -0.75, 0.0, 0.75, 1.5), strict=True):
            fixed = codes.clone()
            fixed[:, latent] = value
            found = prdc(reference, _decode(decoder, fixed, device), k=3)
            scores[latent] += (found.precision - found.recall) / len(others)
    return reference.new_tensor(scores)


def local_linearity(
    decoder: Decoder,
    latent_dim: int,
    *,
    radius: float = 0.2,
    num_balls: int = 50,
    num_samples: int | None = None,
    device: torch.device | str | None = None,
    seed: int = 0,
) -> float:
    """The mean squared error of affine maps from code to outcome, in small balls around standard normal codes.

    Each map is fitted to 70% of a ball's ``num_samples`` uniform codes and tested on the rest. By default there are
    500, or ten per latent if that is more. The other arguments are those of `latent_disentanglement`.

    >>> import torchgeom_rep as tg
    >>> round(tg.local_linearity(lambda codes: 3 * codes + 1, 4), 9)
    0.0
    """
    latent_dim, generator = as_integer(latent_dim, "latent_dim", 1), seeded(seed)
    count = (
        max(500, 10 * latent_dim) if num_samples is None else as_integer(num_samples, "num_samples", 2 * latent_dim + 4)
    )
    radius, errors, fitted = as_number(radius, "radius", 0, above=True), [], int(0.7 * count)
    for center in torch.randn(as_integer(num_balls, "num_balls", 1), latent_dim, device="cpu", generator=generator):
        # Dropping two coordinates of a uniform point on a sphere leaves a uniform point in a ball.
        sphere = torch.nn.functional.normalize(torch.randn(count, latent_dim + 2, device="cpu", generator=generator))
        codes = center + radius * sphere[:, 2:]
        outcomes = _decode(decoder, codes, device).cpu().double()
        design = torch.nn.functional.pad(codes.double() - center, (0, 1), value=1.0)
        affine = torch.linalg.pinv(design[:fitted]) @ outcomes[:fitted]
        errors.append(float((design[fitted:] @ affine - outcomes[fitted:]).square().mean()))
    return sum(errors) / len(errors)
