"""Trains an encoder without labels by AETv2 and by AET v1, and compares linear probes on their features."""

import argparse
import gzip
import logging
import warnings
from pathlib import Path

import numpy as np
import pytorch_lightning as pl
import torch
from PIL import Image, ImageOps
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.utils.data import DataLoader

import torchgeom_rep as tg

SIDE, FEATURES = 28, 64 * 4 * 4


def read_idx(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return np.frombuffer(content, np.uint8, offset=4 + 4 * content[3]).reshape(
        np.frombuffer(content, ">u4", content[3], 4)
    )


def read_picture(path):
    with Image.open(path) as picture:
        return np.moveaxis(np.asarray(ImageOps.fit(picture.convert("RGB"), (SIDE, SIDE))), 2, 0)


def read_dataset(folder):
    """Training and test images with labels, from MNIST-style files, or from a folder of pictures per class."""
    if list(folder.glob("train-images*")):
        arrays = [
            read_idx(min(folder.glob(f"{split}-{kind}*")))
            for split in ("train", "t10k")
            for kind in ("images", "labels")
        ]
        return arrays[0][:, None], arrays[1], arrays[2][:, None], arrays[3]
    paths = [path for path in sorted(folder.glob("*/[!.]*")) if path.suffix.lower() in Image.registered_extensions()]
    if not paths:
        raise SystemExit(f"{folder} holds neither train-images-idx3-ubyte nor a folder of pictures for each class")
    images, labels = np.stack([read_picture(path) for path in paths]), np.array([path.parent.name for path in paths])
    test, train = np.split(np.random.default_rng(0).permutation(len(paths)), [len(paths) // 5])
    return images[train], labels[train], images[test], labels[test]


def new_encoder(channels):
    def block(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, stride=2, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()

    return nn.Sequential(*block(channels, 32), *block(32, 64), *block(64, 64), nn.AdaptiveAvgPool2d(4), nn.Flatten())


@torch.no_grad()
def probe_accuracy(encoder, train_images, train_labels, test_images, test_labels):
    encoder.cpu().eval()
    train, test = (torch.cat([encoder(batch) for batch in images.split(500)]) for images in (train_images, test_images))
    return make_pipeline(StandardScaler(), RidgeClassifier(100)).fit(train, train_labels).score(test, test_labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="MNIST-style files, or one folder of pictures per class")
    parser.add_argument("--steps", type=int, default=1000, help="of 128 images each")
    parser.add_argument("--labels", type=int, default=10_000, help="how many the probe learns from")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    arguments = parser.parse_args()
    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="pytorch_lightning")

    train_images, train_labels, test_images, test_labels = read_dataset(arguments.folder)
    train_images, test_images = (torch.tensor(images) / 255 for images in (train_images, test_images))
    probe_data = train_images[: arguments.labels], train_labels[: arguments.labels], test_images, test_labels
    for loss in (None, "v1", "v2"):
        accuracies = []
        for seed in arguments.seeds:
            torch.manual_seed(seed)
            encoder = new_encoder(train_images.shape[1])
            if loss:
                trainer = pl.Trainer(max_steps=arguments.steps, devices=1, barebones=True)
                trainer.fit(
                    tg.AETModule(encoder, FEATURES, loss=loss), DataLoader(train_images, batch_size=128, shuffle=True)
                )
            accuracies.append(probe_accuracy(encoder, *probe_data))
        print(
            f"{f'AET {loss}' if loss else 'untrained':10}", *(f"{accuracy:.1%}" for accuracy in accuracies), flush=True
        )


if __name__ == "__main__":
    main()
