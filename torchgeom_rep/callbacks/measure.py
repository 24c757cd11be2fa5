"""The callback that logs a two-set measure."""

import enum
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from torchgeom_rep.callbacks.collection import Collector, distributed_sampler, private_randomness
from torchgeom_rep.inputs import TensorLike, as_integer, as_points, check_choice
from torchgeom_rep.lightning_names import installed_lightnings
from torchgeom_rep.metrics.analysis import Analysis, Samples
from torchgeom_rep.metrics.diagnostics import effective_rank, partner_retrieval
from torchgeom_rep.metrics.measures import measure_named
from torchgeom_rep.metrics.reservoir import Reservoir
from torchgeom_rep.team import ALONE, Team

if TYPE_CHECKING:
    from pytorch_lightning import Callback, LightningModule, Trainer
    from pytorch_lightning.utilities import CombinedLoader
else:
    CombinedLoader = installed_lightnings()[0].utilities.CombinedLoader

    class Callback(*(lightning.Callback for lightning in installed_lightnings())):
        """Accepted by a Trainer under either import name."""


STATE_VERSION = 1


class Previous(enum.Enum):
    PREVIOUS = "previous"

    def __repr__(self) -> str:
        return self.name


PREVIOUS = Previous.PREVIOUS


class Comparison(NamedTuple):
    """The two samples behind one group of keys. ``suffix`` names the loader when there are several."""

    entry: str
    suffix: str
    reference: Reservoir | None
    evaluation: Reservoir
    paired: bool


class MeasureCallback(Callback):
    """Logs a two-set measure of a module's embeddings after each validation or test run.

    Keys are ``<name>/<evaluation entry>/<score>``, followed by ``/dataloader_idx_<i>`` if there are several
    loaders. Beside the measure's scores there are ``effective_rank``, ``partner_retrieval`` for entries of the
    same batches, and ``valid``. Embeddings that cannot be measured get the worst scores and ``valid`` = 0.

    Args:
        measure: ``"dca"``, ``"geomca"``, ``"overlap"``, ``"prdc"`` or ``"geometry_score"``.
        reference: An entry of the dict that the step returns; fixed ``[R, ...]`` embeddings; or `PREVIOUS`, to
            compare each entry with itself at the previous evaluation.
        evaluation: One entry or several.
        max_samples: The most rows kept of each entry, or None for all.
        name: The start of every key. By default, the measure.
        embed: A function of ``(module, batch)`` that gives the dict in the step's place. Where only one entry is
            needed, either may give a tensor.
        reference_loader: Takes the ``reference`` entry from the loader with this index, or by running ``embed``
            over this loader.
        sample_ids: An entry of ``[B]`` integers that identify the rows. By default a row's position does.
        interval: Evaluates every this many validation runs of a fit, unless something monitors one of the keys.
        figures: Sends plots to the loggers that take figures.
        seed: Fixes the sample, the measure's draws, and torch's draws inside ``embed``.
        **options: Those of the measure's function.

    Attributes:
        results: The measure's latest whole results, by entry and loader suffix.
        samples: For each result, the ids of the rows that it compared.

    >>> import torchgeom_rep as tg
    >>> tg.MeasureCallback("overlap", reference="joint", evaluation="image").name
    'overlap'
    """

    def __init__(
        self,
        measure: str,
        reference: str | TensorLike | Previous = "joint",
        evaluation: str | Sequence[str] = ("image", "label"),
        *,
        max_samples: int | None = 5000,
        name: str | None = None,
        embed: Callable[[Any, Any], Mapping[str, Any] | Tensor] | None = None,
        reference_loader: int | Iterable[Any] | None = None,
        sample_ids: str | None = None,
        interval: int = 1,
        figures: bool = False,
        seed: int = 0,
        **options: Any,
    ) -> None:
        self.measure = measure_named(measure, seed=seed, **options)
        self.name = name or measure
        self.entries = [evaluation] if isinstance(evaluation, str) else list(evaluation)
        if not self.entries or not all(isinstance(entry, str) for entry in self.entries):
            raise TypeError(f"evaluation must name one entry or several, got {evaluation!r}")
        self.max_samples = None if max_samples is None else as_integer(max_samples, "max_samples", 2)
        self.interval = as_integer(interval, "interval", 1)
        self.embed, self.reference_loader, self.sample_ids, self.seed = embed, reference_loader, sample_ids, seed
        self._options = dict(sorted({**options, "max_samples": self.max_samples, "seed": seed}.items()))
        self.figures = figures
        if figures:
            check_choice(measure, "with figures=True, measure", ("dca", "geomca"))
        self.reference = reference if isinstance(reference, str | Previous) else self._fixed(reference)
        if reference_loader is not None and not isinstance(reference, str):
            raise ValueError("with reference_loader, reference must name the entry to take from that loader")
        if embed is None and not isinstance(reference_loader, int | None):
            raise ValueError("reference_loader needs embed to turn its batches into embeddings, or to be an index")

        self.results: dict[str, Any] = {}
        self.samples: dict[str, Samples] = {}
        self._runs = 0
        self._previous: dict[str, Reservoir] = {}
        self._collectors: list[Collector] = []

    def _fixed(self, reference: TensorLike) -> Reservoir:
        rows = as_points(reference, "reference", flatten=True).detach()
        return Reservoir(self.max_samples, self.seed, [rows], [torch.arange(len(rows), device=rows.device)]).gathered()

    @property
    def state_key(self) -> str:
        reference = "fixed" if isinstance(self.reference, Reservoir) else self.reference
        return self._generate_state_key(name=self.name, reference=reference, evaluation=self.entries, **self._options)

    def state_dict(self) -> dict[str, Any]:
        previous = {key: {"rows": sample.rows, "ids": sample.ids} for key, sample in self._previous.items()}
        return {"version": STATE_VERSION, "runs": self._runs, "previous": previous}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if state_dict["version"] != STATE_VERSION:
            raise ValueError(f"the callback's state has version {state_dict['version']}; upgrade torchgeom_rep")
        self._runs = state_dict["runs"]
        self._previous = {
            key: Reservoir(self.max_samples, self.seed, **sample) for key, sample in state_dict["previous"].items()
        }

    def setup(self, trainer: "Trainer", pl_module: "LightningModule", stage: str) -> None:
        for other in trainer.callbacks:  # type: ignore[attr-defined]
            same_name = isinstance(other, MeasureCallback) and other is not self and other.name == self.name
            if same_name and set(other.entries) & set(self.entries):
                raise ValueError(f"two callbacks would log the same keys under {self.name!r}; give each its own name=")
        # A checkpoint's state is loaded after this.
        if stage == "fit" and trainer.global_step == 0:
            self._runs, self._previous = 0, {}

    def on_validation_epoch_start(self, trainer: "Trainer", pl_module: "LightningModule") -> None:
        self._collectors = []
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            self._runs += 1
            if self._runs % self.interval and not self._is_monitored(trainer):
                for key in [key for key in trainer.callback_metrics if self._logs(key)]:
                    del trainer.callback_metrics[key]
                return
        given: Any = trainer.test_dataloaders if trainer.testing else trainer.val_dataloaders
        loaders = (given if hasattr(given, "flattened") else CombinedLoader(given)).flattened
        if isinstance(self.reference_loader, int) and not (0 <= self.reference_loader < len(loaders) > 1):
            raise ValueError(
                f"reference_loader must be the index of one of several loaders, "
                f"got {self.reference_loader} with {len(loaders)}"
            )
        self.results, self.samples = {}, {}
        team = Team.of_world(pl_module.device)
        for index, loader in enumerate(loaders):
            names = [] if index == self.reference_loader else list(self.entries)
            if isinstance(self.reference, str) and self.reference_loader in (None, index):
                names.append(self.reference)
            self._collectors.append(Collector(names, self.sample_ids, self.max_samples, self.seed, loader, team))

    def on_validation_batch_end(
        self,
        trainer: "Trainer",
        pl_module: "LightningModule",
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if not self._collectors:
            return
        if self.embed is not None:
            seeds = (self.seed, trainer.global_rank, dataloader_idx, batch_idx)
            with private_randomness(pl_module.device, *seeds), trainer.precision_plugin.forward_context():
                outputs = self.embed(pl_module, batch)
        self._collectors[dataloader_idx].add(outputs)

    def on_validation_epoch_end(self, trainer: "Trainer", pl_module: "LightningModule") -> None:
        collectors, self._collectors = self._collectors, []
        if not collectors:
            return
        team = Team.of_world(pl_module.device)
        samples = self._gather(collectors, team)
        if trainer.sanity_checking:
            return
        for comparison in self._comparisons(trainer, pl_module, samples, team):
            scores = self._score(trainer, comparison, team)
            keyed = {
                f"{self.name}/{comparison.entry}/{score}{comparison.suffix}": value for score, value in scores.items()
            }
            # The maximum of equal values is exact, where their mean might round.
            pl_module.log_dict(keyed, sync_dist=team.size > 1, reduce_fx="max", add_dataloader_idx=False)

    on_test_epoch_start = on_validation_epoch_start
    on_test_batch_end = on_validation_batch_end
    on_test_epoch_end = on_validation_epoch_end

    def _logs(self, key: Any) -> bool:
        return isinstance(key, str) and key.startswith(tuple(f"{self.name}/{entry}/" for entry in self.entries))

    def _is_monitored(self, trainer: "Trainer") -> bool:
        watchers = [*trainer.callbacks, *trainer.lr_scheduler_configs]  # type: ignore[attr-defined]
        monitored = [watcher.monitor for watcher in watchers if self._logs(getattr(watcher, "monitor", None))]
        if monitored:
            warnings.warn(
                f"{monitored[0]!r} is monitored, so it is computed at every run despite interval", stacklevel=2
            )
        return bool(monitored)

    def _gather(self, collectors: list[Collector], team: Team) -> list[dict[str, Reservoir]]:
        """For each collector, the whole team's sample of each entry."""
        samples = [{name: kept.gathered(team) for name, kept in each.reservoirs.items()} for each in collectors]
        outputs = [collector.last_output for collector in collectors if collector.last_output]
        found = {name for sample in samples for name in sample if sample[name].rows}
        if outputs and (missing := {name for sample in samples for name in sample} - found):
            source = "the step" if self.embed is None else "embed"
            raise ValueError(
                f"{type(self).__name__} needs a dict with the entries {sorted(missing)}, "
                f"but {source} returned {outputs[-1]}"
            )
        return samples

    def _comparisons(
        self, trainer: "Trainer", module: "LightningModule", samples: list[dict[str, Reservoir]], team: Team
    ) -> list[Comparison]:
        shared = self.reference if isinstance(self.reference, Reservoir) else None
        if isinstance(self.reference, str) and self.reference_loader is not None:
            if isinstance(self.reference_loader, int):
                shared = samples[self.reference_loader][self.reference]
            else:
                shared = self._embed_loader(trainer, module, self.reference_loader, self.reference, team)
        comparisons = []
        for index, sample in enumerate(samples):
            suffix = f"/dataloader_idx_{index}" if len(samples) > 1 else ""
            for entry in [] if index == self.reference_loader else self.entries:
                reference = shared
                if self.reference is PREVIOUS:
                    key = f"{'test' if trainer.testing else 'validation'}/{entry}{suffix}"
                    reference, self._previous[key] = self._previous.get(key), sample[entry]
                elif shared is None:
                    reference = sample[str(self.reference)]
                # Among several loaders, one may have no use for the callback.
                if sample[entry].rows or len(samples) == 1:
                    comparisons.append(Comparison(entry, suffix, reference, sample[entry], paired=shared is None))
        return comparisons

    def _embed_loader(
        self, trainer: "Trainer", module: "LightningModule", loader: Iterable[Any], entry: str, team: Team
    ) -> Reservoir:
        assert self.embed is not None
        dealt = team if distributed_sampler(loader) else ALONE
        collector = Collector([entry], self.sample_ids, self.max_samples, self.seed, loader, dealt)
        with private_randomness(module.device, self.seed, dealt.rank), trainer.precision_plugin.forward_context():
            for batch in loader:
                batch = trainer.strategy.batch_to_device(trainer.precision_plugin.convert_input(batch))
                collector.add(self.embed(module, batch))
        return self._gather([collector], team)[0][entry]

    def _score(self, trainer: "Trainer", comparison: Comparison, team: Team) -> dict[str, float]:
        entry, suffix, reference, evaluation, paired = comparison
        extras = ["effective_rank", "valid", *["partner_retrieval"] * paired]
        worst = self.measure.worst | dict.fromkeys(extras, 0.0)
        if reference is None:  # the first evaluation has no previous one
            return worst
        try:
            if not (reference.rows and evaluation.rows):
                raise ValueError("no rows arrived")
            device = evaluation.rows[0].device
            sets = reference.rows[0].to(device), evaluation.rows[0]
            ids = Samples(reference.ids[0].to(device), evaluation.ids[0])
            result = self.measure.analyze(*sets, team)
            found = result.scores() | {"effective_rank": effective_rank(sets[1]), "valid": 1.0}
            if paired and torch.equal(*ids):
                found["partner_retrieval"] = partner_retrieval(*sets)
        except ValueError as error:
            warnings.warn(f"{self.name}/{entry}{suffix} gets the worst scores and valid = 0: {error}", stacklevel=2)
            return worst
        self.results[entry + suffix], self.samples[entry + suffix] = result, ids
        if self.figures and trainer.is_global_zero and isinstance(result, Analysis):
            from torchgeom_rep.callbacks.figures import log_figures  # loads matplotlib

            log_figures(trainer.loggers, f"{self.name}/{entry}{suffix}", trainer.global_step, result, *sets)
        return found


class DCACallback(MeasureCallback):
    """A `MeasureCallback` for `dca`.

    >>> import torchgeom_rep as tg
    >>> callback = tg.DCACallback(reference="joint", evaluation=["image", "label"], num_rays=1000)
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__("dca", *arguments, **options)


class GeomCACallback(MeasureCallback):
    """A `MeasureCallback` for `geomca`.

    >>> import torchgeom_rep as tg
    >>> callback = tg.GeomCACallback(reference=tg.PREVIOUS, evaluation="features", percentile=5.0)
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__("geomca", *arguments, **options)
