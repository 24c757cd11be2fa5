"""Collects the embeddings of one loader during one run."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DistributedSampler

from torchgeom_rep.inputs import as_ids, as_rows
from torchgeom_rep.metrics.reservoir import Reservoir, dealt_positions
from torchgeom_rep.team import Team


def distributed_sampler(loader: Any) -> "DistributedSampler[Any] | None":
    samplers = (getattr(owner, "sampler", None) for owner in (loader, getattr(loader, "batch_sampler", None)))
    return next((sampler for sampler in samplers if isinstance(sampler, DistributedSampler)), None)


class Collector:
    """A sample of each named entry. A row's id is its position in the whole loader, unless an entry gives ids."""

    def __init__(
        self, names: Sequence[str], sample_ids: str | None, capacity: int | None, seed: int, loader: Any, team: Team
    ) -> None:
        self.reservoirs = {name: Reservoir(capacity, seed) for name in names}
        self.seen = dict.fromkeys(names, 0)
        self.sample_ids, self.team = sample_ids, team
        self.sampler = distributed_sampler(loader) if team.size > 1 else None
        self.last_output: str | None = None

    def add(self, output: Any) -> None:
        if isinstance(output, Tensor) and len(self.reservoirs) == 1:
            output = dict.fromkeys(self.reservoirs, output)
        if not isinstance(output, Mapping):
            self.last_output = f"a {type(output).__name__}" if output is not None else self.last_output or "None"
            return
        self.last_output = f"the entries {list(output)}"
        for name, reservoir in self.reservoirs.items():
            if output.get(name) is None:
                continue
            rows = as_rows(output[name], f"the entry {name!r}", flatten=True)
            ids = self._positions(name, rows) if self.sample_ids is None else self._named_ids(output, rows)
            reservoir.add(rows[: len(ids)], ids, f"the entry {name!r}")

    def _named_ids(self, output: Mapping[Any, Any], rows: Tensor) -> Tensor:
        if self.sample_ids not in output:
            raise ValueError(f"sample_ids names the entry {self.sample_ids!r}, but the step returned {list(output)}")
        return as_ids(output[self.sample_ids], f"the entry {self.sample_ids!r}", len(rows), rows.device)

    def _positions(self, name: str, rows: Tensor) -> Tensor:
        """Those of the rows that are not the sampler's padding."""
        first = self.seen[name]
        self.seen[name] += len(rows)
        positions = dealt_positions(first, len(rows), self.team, rows.device)
        if self.sampler is None:
            return positions
        if first <= len(self.sampler) < self.seen[name]:
            warnings.warn(
                f"the entry {name!r} has more rows than the loader has samples, so the distributed sampler's "
                "padding cannot be found; name an entry of row ids in sample_ids",
                stacklevel=2,
            )
        size = len(self.sampler.dataset)  # type: ignore[arg-type]
        # Only a process's last sample can be padding.
        padded = (
            self.seen[name] == len(self.sampler) and (self.seen[name] - 1) * self.team.size + self.team.rank >= size
        )
        return positions[:-1] if padded else positions


@contextmanager
def private_randomness(device: torch.device, *seeds: int) -> Iterator[None]:
    """Inside, torch draws from the seeds. Outside, training draws as if nothing had happened."""
    seed, gpus = hash(seeds) % 2**63, [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        for generator in (torch.default_generator, *(torch.cuda.default_generators[index] for index in gpus)):
            generator.manual_seed(seed)
        yield
