"""Losses, forward and backward."""

from functools import partial
from importlib import import_module

import torch
from torch.nn import functional

import torchgeom_rep as tg
from benchmarks.data import share_equal
from benchmarks.harness import Case, Contest


def lean_gmc(joint, modalities, temperature=0.1):
    joint, total = functional.normalize(joint), 0
    partners = torch.arange(2 * len(joint), device=joint.device).roll(len(joint))
    for modality in modalities:
        pool = torch.cat([joint, functional.normalize(modality)])
        logits = (pool / temperature) @ pool.T
        logits.diagonal().fill_(-torch.inf)
        total = total + functional.cross_entropy(logits, partners)
    return total


def composed_aetv2(predicted, target):
    roma = import_module("roma")
    relative = torch.linalg.solve(target, predicted)
    determinant = torch.linalg.det(relative)
    relative = relative / (determinant.sign() * determinant.abs() ** (1 / 3))[:, None, None]
    rotation = roma.special_procrustes(relative)
    angle = roma.rotmat_geodesic_distance(rotation, torch.eye(3, device=target.device)[None])
    return (angle + (relative - rotation).square().sum((1, 2))).mean()


def gmc(size, device):
    embeddings = [torch.randn(size, 64, device=device, requires_grad=True) for _ in range(5)]

    def step(loss):
        return lambda: torch.autograd.grad(loss(embeddings[0], embeddings[1:]), embeddings)[0]

    peers = {"matmul and cross_entropy": ("torch", step(lean_gmc))} if size <= 4096 else {}
    return Contest(step(tg.GMCLoss()), peers, share_equal)


def aetv2(size, device):
    predicted, target = tg.random_homographies(2 * size, device=device).chunk(2)
    predicted = predicted.clone().requires_grad_()

    def step(loss):
        return lambda: torch.autograd.grad(loss(predicted, target), predicted)[0]

    return Contest(step(tg.AETv2Loss()), {"roma and torch.linalg": ("roma", step(composed_aetv2))}, share_equal)


def cases(device, files):
    for size in (64, 512, 4096, 32_768):
        yield Case("GMCLoss", f"batch {size:,}, 4 modalities of width 64", partial(gmc, size, device))
    for size in (64, 512, 65_536):
        yield Case("AETv2Loss", f"batch {size:,}", partial(aetv2, size, device))
