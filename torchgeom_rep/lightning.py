"""The training modules for a ``lightning.pytorch`` Trainer."""

from lightning.pytorch import LightningModule

from torchgeom_rep.models.training import AETTraining, GMCTraining


class AETModule(AETTraining, LightningModule):  # type: ignore[misc]
    """See `AETTraining`."""


class GMCModule(GMCTraining, LightningModule):  # type: ignore[misc]
    """See `GMCTraining`."""
