"""The processes that share one computation."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor


@dataclass(frozen=True)
class Team:
    """A process group and the device that its collectives use. The default is this process alone."""

    rank: int = 0
    size: int = 1
    device: torch.device | None = None
    group: "dist.ProcessGroup | None" = None

    @staticmethod
    def of_world(device: torch.device, group: "dist.ProcessGroup | None" = None) -> "Team":
        """Every process of ``group``, or of the default group if there is one."""
        if not (dist.is_available() and dist.is_initialized()):
            return Team()
        return Team(dist.get_rank(group), dist.get_world_size(group), device, group)

    def gather(self, rows: Tensor) -> list[Tensor]:
        """Every process's tensor, on the device of this one's. They may differ in length."""
        if self.size == 1:
            return [rows]
        lengths = [int(length) for length in self.gather_equal(torch.tensor([len(rows)], device=self.device))]
        padded = rows.new_zeros(max(*lengths, 1), *rows.shape[1:])
        padded[: len(rows)] = rows
        return [part[:length] for part, length in zip(self.gather_equal(padded), lengths, strict=True)]

    def gather_equal(self, tensor: Tensor) -> list[Tensor]:
        """Like `gather` for tensors of one shape, without waiting for the device."""
        if self.size == 1:
            return [tensor]
        sent = tensor.to(self.device).contiguous()
        parts = [torch.empty_like(sent) for _ in range(self.size)]
        dist.all_gather(parts, sent, group=self.group)
        return [part.to(tensor.device) for part in parts]


ALONE = Team()
