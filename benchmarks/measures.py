"""Measures, through each of their interfaces."""

import logging
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist

import torchgeom_rep as tg
from benchmarks.data import synthetic
from benchmarks.graphs import K, brute_force_yardstick
from benchmarks.harness import Case, Contest, Seconds


def dca(points):
    return Contest(lambda: tg.dca(*points.chunk(2)), yardstick=brute_force_yardstick(points))


def dca_with_coverage(points):
    return Contest(lambda: tg.dca(*points.chunk(2), sphere_coverage=0.7), yardstick=brute_force_yardstick(points))


def dca_without_rays(points):
    return Contest(lambda: tg.dca(*points.chunk(2), num_rays=0), yardstick=("knn", lambda: tg.knn(points, K), 1))


def overlap(points):
    return Contest(lambda: tg.overlap(*points.chunk(2)), yardstick=("knn", lambda: tg.knn(points, K), 1))


def geomca(points, **options):
    output = points.new_empty(min(len(points), 10_000), len(points[:10_000]))
    product = partial(torch.mm, points[:10_000], points[:10_000].T, out=output)
    return Contest(
        lambda: tg.geomca(*points.chunk(2), **options),
        yardstick=("matrix product", product, len(points) ** 2 / output.numel()),
    )


def geomca_sparsified(points):
    return geomca(points, sparsify=0.8)


def query_1000(points):
    analysis = tg.dca(*points[1000:].chunk(2))
    return Contest(lambda: analysis.query(points[:1000]), yardstick=("dca", lambda: tg.dca(*points[1000:].chunk(2)), 1))


def metric(kind, function, points):
    def run():
        collector = kind().to(points.device)
        for batches in zip(*(half.split(256) for half in points.chunk(2)), strict=True):
            collector.update(*batches)
        return collector.compute()

    return Contest(run, yardstick=(function.__name__, lambda: function(*points.chunk(2)), 1))


def callback(kind, function, points):
    """A whole validation run of a module that does nothing."""
    import pytorch_lightning as pl

    logging.disable(logging.INFO)
    warnings.filterwarnings("ignore", module="pytorch_lightning")

    class Module(pl.LightningModule):
        def validation_step(self, batch):
            return batch

    batches = [{"a": a, "b": b} for a, b in zip(*(half.split(256) for half in points.chunk(2)), strict=True)]
    options = {"accelerator": points.device.type, "devices": 1, "logger": False, "enable_progress_bar": False}
    trainer, module = pl.Trainer(callbacks=[kind("a", "b")], **options), Module()
    run = partial(trainer.validate, module, torch.utils.data.DataLoader(batches, batch_size=None), verbose=False)
    return Contest(run, yardstick=(function.__name__, lambda: function(*points.chunk(2)), 1))


def command(points):
    folder = tempfile.TemporaryDirectory()

    def run():
        files = [Path(folder.name, f"{index}.npy") for index in range(2)]
        for file, half in zip(files, points.chunk(2), strict=True):
            np.save(file, half.cpu())
        program = Path(sys.executable).with_name("torchgeom-rep")
        subprocess.run([program, "compare", *files, "--device", str(points.device)], check=True, capture_output=True)

    return Contest(run, yardstick=("dca", lambda: tg.dca(*points.chunk(2)), 1))


def _rank(rank, size, folder, points):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=size)
    collector, times = tg.DCA(max_samples=None, compute_with_cache=False), []
    collector.update(*(half[rank::size] for half in points.chunk(2)))
    for _ in range(2):
        dist.barrier()
        start = time.perf_counter()
        collector.compute()
        times.append(time.perf_counter() - start)
    Path(folder, str(rank)).write_text(str(min(times)))
    dist.destroy_process_group()


def two_ranks(points):
    def seconds(size):
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(_rank, (size, folder, points.cpu()), nprocs=size)
            return Seconds(Path(folder, "0").read_text())

    return Contest(partial(seconds, 2), yardstick=("one rank", partial(seconds, 1), 1))


def cases(device, files):
    usual = synthetic("clustered", 10_000, 64)
    large = [synthetic("gaussian", 20_000, width) for width in (12, 128)]
    large += [
        synthetic("clustered", 20_000, 96),
        synthetic("low-dimensional", 20_000, 256),
        synthetic("duplicates", 20_000, 48),
    ]
    sources = {
        "dca": (
            dca,
            [
                *files,
                *large,
                synthetic("clustered", 20_000, 2),
                synthetic("gaussian", 100, 32),
                synthetic("clustered", 2000, 2048),
                synthetic("clustered", 100_000, 128),
            ],
        ),
        "dca, sphere_coverage=0.7": (dca_with_coverage, [usual]),
        "dca, num_rays=0": (
            dca_without_rays,
            [usual, synthetic("gaussian", 100_000, 128), synthetic("clustered", 100_000, 128)],
        ),
        "query, 1,000 points": (query_1000, [*files, synthetic("clustered", 21_000, 96)]),
        "geomca": (geomca, [synthetic("gaussian", 10_000, 64), usual, synthetic("gaussian", 100_000, 64)]),
        "geomca, sparsify=0.8": (geomca_sparsified, [usual]),
        "overlap": (overlap, [usual]),
        "DCA metric": (partial(metric, tg.DCA, tg.dca), [usual]),
        "GeomCA metric": (partial(metric, tg.GeomCA, tg.geomca), [usual]),
        "DCA metric, two ranks of one thread": (two_ranks, [usual, synthetic("clustered", 20_000, 96)]),
        "DCACallback": (partial(callback, tg.DCACallback, tg.dca), [usual]),
        "GeomCACallback": (partial(callback, tg.GeomCACallback, tg.geomca), [usual]),
        "torchgeom-rep compare": (command, [usual]),
    }
    for operation, (prepare, each) in sources.items():
        for source in each:
            yield Case(operation, str(source), lambda prepare=prepare, source=source: prepare(source.make().to(device)))
