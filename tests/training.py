"""A tiny module, data and Trainer, for either of Lightning's import names."""

import oracles
import torch
from torch.utils.data import DataLoader, TensorDataset

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def views(count=101, seed=0):
    points = oracles.sample("clusters", count, 4, seed)
    return points, points + 0.5 * oracles.sample("gaussian", count, 4, seed + 1)


def loader(count=101, seed=0, **options):
    return DataLoader(TensorDataset(*views(count, seed), torch.arange(count)), batch_size=16, **options)


def both_views(module, batch):
    return {"a": batch[0], "b": batch[1] * module.weight, "id": batch[2]}


def module(lightning, step=both_views, lr=0.0, scheduler_monitor=None):
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(4))

        def training_step(self, batch):
            return (torch.nn.functional.dropout(batch[1]) * self.weight).square().mean()

        def validation_step(self, batch, batch_idx, dataloader_idx=0):
            return step(self, batch)

        test_step = validation_step

        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), lr=lr)
            if scheduler_monitor is None:
                return optimizer
            scheduler = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer)
            return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "monitor": scheduler_monitor}}

    return Module()


def trainer(lightning, *callbacks, **options):
    checkpoints = any(isinstance(callback, lightning.callbacks.ModelCheckpoint) for callback in callbacks)
    defaults = QUIET | {"logger": False, "max_epochs": 2, "enable_checkpointing": checkpoints}
    return lightning.Trainer(callbacks=list(callbacks), **defaults | options)


def recorder(lightning, key):
    class Recorder(lightning.Callback):
        """What a monitor would read after each validation run."""

        def __init__(self):
            self.values = []

        def on_validation_end(self, trainer, module):
            if not trainer.sanity_checking:
                value = trainer.callback_metrics.get(key)
                self.values.append(value if value is None else float(value))

    return Recorder()


def logged(trainer, prefix, suffix=""):
    metrics = trainer.callback_metrics.items()
    return {
        key[len(prefix) : len(key) - len(suffix)]: float(value)
        for key, value in metrics
        if key.startswith(prefix) and key.endswith(suffix)
    }
