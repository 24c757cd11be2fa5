"""The two sets of a measure as one, and shuffles of which rows belong to which."""

from dataclasses import dataclass

import torch
from torch import Tensor

from torchgeom_rep.graphs.cells import Cells
from torchgeom_rep.graphs.space import for_kernels
from torchgeom_rep.inputs import TensorLike, as_points, check_alike


def as_sets(reference: TensorLike, evaluation: TensorLike, at_least: int) -> tuple[Tensor, Tensor]:
    reference = as_points(reference, "reference", flatten=True, at_least=at_least)
    evaluation = as_points(evaluation, "evaluation", flatten=True, at_least=at_least)
    check_alike(reference, "reference", evaluation, "evaluation")
    return reference.detach(), evaluation.detach()


def permutation(count: int, generator: torch.Generator, device: torch.device) -> Tensor:
    return torch.randperm(count, generator=generator, device="cpu").to(device)


@dataclass(frozen=True)
class Pool:
    """Both sets in a random order, so that breaking ties by index favours neither."""

    cells: Cells
    rows: Tensor  # the row of each point, counting the reference's first
    is_reference: Tensor

    @staticmethod
    def of(reference: Tensor, evaluation: Tensor, generator: torch.Generator) -> "Pool":
        points = for_kernels(torch.cat([reference, evaluation]))
        rows = permutation(len(points), generator, points.device)
        return Pool(Cells.of(points[rows]), rows, rows < len(reference))

    def shuffles(self, count: int, generator: torch.Generator) -> Tensor:
        """``[N, count]``: in each column a uniformly random choice of which points are the reference."""
        # Successive rotations of one shuffled list, read in a random order, cost far less than `count` shuffles.
        total, device = len(self.rows), self.rows.device
        shuffled = self.is_reference[permutation(total, generator, device)].repeat(2 + count // total)
        return shuffled.unfold(0, count, 1)[permutation(total, generator, device)]
