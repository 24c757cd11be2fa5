"""The training modules for a ``pytorch_lightning`` Trainer."""

from pytorch_lightning import LightningModule

from torchgeom_rep.models.training import AETTraining, GMCTraining


class AETModule(AETTraining, LightningModule):
    """See `AETTraining`. For a ``lightning.pytorch`` Trainer, import it from ``torchgeom_rep.lightning``.

    >>> import torch, torchgeom_rep as tg
    >>> tg.AETModule(torch.nn.Flatten(), num_features=16)(torch.rand(5, 1, 4, 4)).shape
    torch.Size([5, 16])
    """


class GMCModule(GMCTraining, LightningModule):
    """See `GMCTraining`. For a ``lightning.pytorch`` Trainer, import it from ``torchgeom_rep.lightning``.

    >>> import torch, torchgeom_rep as tg
    >>> model = tg.GMCModel({"image": torch.nn.Identity()}, tg.Concatenate(), num_features=6, dim=4)
    >>> tg.GMCModule(model)({"image": torch.rand(5, 6)}).shape
    torch.Size([5, 4])
    """
