"""Trains GMC on three views of scikit-learn's digits, while DCA shows each view aligning with the joint embedding."""

import argparse
import logging
import warnings

import pytorch_lightning as pl
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.utils.data import DataLoader, StackDataset

import torchgeom_rep as tg

WIDTHS = {"top": 32, "bottom": 32, "label": 10}
SCORES = ("precision", "recall", "quality", "overlap")


def multimodal_digits():
    """The training and validation sets: each a dict of the image's halves and its one-hot label."""
    images, labels = (torch.tensor(values) for values in load_digits(return_X_y=True))
    top, bottom = (images.float() / 16).chunk(2, dim=1)
    views = {"top": top, "bottom": bottom, "label": nn.functional.one_hot(labels).float()}
    splits = torch.randperm(len(labels)).split([1200, len(labels) - 1200])
    return [{name: values[rows] for name, values in views.items()} for rows in splits]


def encoder(width):
    return nn.Sequential(nn.Linear(width, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU())


class PrintScores(pl.Callback):
    def on_validation_end(self, trainer, module):
        epoch = trainer.current_epoch + 1 if trainer.global_step else 0
        groups = [
            " ".join(f"{trainer.callback_metrics[f'dca/{name}/{score}']:5.2f}" for score in SCORES) for name in WIDTHS
        ]
        print(f"{epoch:5} {trainer.callback_metrics['val_loss']:6.2f}  |", "  |".join(groups))


@torch.no_grad()
def accuracies(module, training, validation):
    """Of one classifier, fitted to joint embeddings and then shown each subset of the views."""
    classifier = LogisticRegression(C=10, max_iter=1000).fit(module(training), training["label"].argmax(1))
    subsets = [[name] for name in WIDTHS] + [["top", "bottom"]]
    return {
        " + ".join(names): classifier.score(
            module({name: validation[name] for name in names}), validation["label"].argmax(1)
        )
        for names in subsets
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="pytorch_lightning")
    torch.manual_seed(arguments.seed)

    training, validation = multimodal_digits()
    encoders = {name: encoder(width) for name, width in WIDTHS.items()}
    model = tg.GMCModel(encoders, nn.Sequential(tg.Concatenate(), encoder(sum(WIDTHS.values()))), 128, dim=16)
    module = tg.GMCModule(model, tg.GMCLoss(temperature=0.3), learning_rate=0.003)
    trainer = pl.Trainer(
        callbacks=[tg.DCACallback(reference="joint", evaluation=list(WIDTHS)), PrintScores()],
        max_epochs=arguments.epochs,
        devices=1,
        num_sanity_val_steps=0,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    print("DCA of each view against the joint embedding: precision, recall, quality and overlap.")
    print("Equal distributions score about 0.5 in quality and 1 in overlap.\n")
    print("epoch   loss  |", "  |".join(f"{name:^23}" for name in WIDTHS))
    validation_loader = DataLoader(StackDataset(**validation), batch_size=64)
    trainer.validate(module, validation_loader, verbose=False)
    trainer.fit(module, DataLoader(StackDataset(**training), batch_size=64, shuffle=True), validation_loader)

    print("\nAccuracy of a classifier that was trained on joint embeddings, given only:")
    for names, accuracy in accuracies(module.cpu().eval(), training, validation).items():
        print(f"  {names:13} {accuracy:.1%}")


if __name__ == "__main__":
    main()
