"""What the multi-process tests run. With ``size=1`` each gives the single-process answer."""

import importlib

import oracles
import torch
import training
from torch.utils.data import DataLoader, IterableDataset

import torchgeom_rep as tg


class Shard(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return (training.loader().dataset[row] for row in self.rows)


def callback_scenarios(rank, name, size=2):
    lightning = importlib.import_module(name)
    options = {"devices": 2, "strategy": "ddp"} if size == 2 else {}

    def validate(callback, loader, step=training.both_views):
        trainer = training.trainer(lightning, callback, **options)
        trainer.validate(training.module(lightning, step), loader, verbose=False)
        return training.logged(trainer, "")

    def shards(*parts):
        return DataLoader(Shard(parts[rank] if size == 2 else range(101)), batch_size=16)

    def repeated_values(module, batch):
        return {"a": (batch[0] / 4).round(), "b": (batch[1] / 4).round()}

    def dca(reference="a", **options):
        return tg.DCACallback(reference, "b", num_rays=60, **options)

    results = {
        "padding": validate(dca(), training.loader()),
        "padding among repeated values": validate(dca(), training.loader(), repeated_values),
        "cap": validate(dca(max_samples=40), training.loader()),
        "divided rays": validate(dca(), training.loader(901)),
        "divided lines": validate(tg.DCACallback("a", "b", num_rays=3001), training.loader(301)),
        "sphere coverage": validate(dca(sphere_coverage=0.7), training.loader(901)),
        "geomca": validate(tg.GeomCACallback("a", "b", sparsify=0.5), training.loader()),
        "an empty rank": validate(dca(), shards(range(101), [])),
        "named ids": validate(dca(sample_ids="id", max_samples=40), shards(range(20, 101), range(30))),
        "a fixed reference": validate(dca(training.views(50, 3)[0]), training.loader()),
        "a reference loader": validate(
            dca(reference_loader=training.loader(51, 3), embed=training.both_views), training.loader()
        ),
    }
    checkpoint = lightning.callbacks.ModelCheckpoint(f"checkpoints{size}", monitor="dca/b/quality")
    stopper = lightning.callbacks.EarlyStopping("dca/b/quality", patience=1)
    trainer = training.trainer(lightning, stopper, checkpoint, dca(), max_epochs=5, **options)
    trainer.fit(training.module(lightning), training.loader(), training.loader())
    results["monitors"] = {"checkpoint": float(checkpoint.best_model_score), "epochs": trainer.current_epoch}
    return results


def metric_scenarios(rank, size=2):
    sets, results = oracles.sample("clusters", 1200, 6).view(2, 600, 6), {}
    for name, cut in {"uneven": 450, "empty": 600}.items():
        metric = tg.DCA(num_rays=80, max_samples=500)
        for ids in (torch.arange(600).tensor_split([cut])[rank] if size == 2 else torch.arange(600)).split(64):
            if len(ids):
                metric.update(*sets[:, ids], ids=ids)
        results[name] = {key: float(value) for key, value in metric.compute().items()}
        results[name]["num_edges"] = metric.analyze().num_edges
    return results


class Contrastive(torch.nn.Module):
    def __init__(self, negatives):
        super().__init__()
        self.layer, self.loss = torch.nn.Linear(5, 4), tg.GMCLoss(0.3, negatives, gather=True, learn_temperature=True)

    def forward(self, inputs, mask):
        embeddings = self.layer(inputs)
        return self.loss(embeddings[0], embeddings[1:], mask)


def gmc_scenarios(rank, size=2):
    variants = [("pairs", False, torch.float32, False), ("joint", False, torch.float32, False)]
    variants += [("pairs", True, torch.float64, False), ("joint", True, torch.float32, False)]
    scenarios = [(*sizes, *variant) for sizes in [(4, 4), (3, 1), (4, 0), (1, 1), (40, 70)] for variant in variants]
    results = {}
    for scenario in [*scenarios, (3, 2, "pairs", False, torch.float32, True)]:
        first, second, negatives, masked, dtype, compiled = scenario
        torch.manual_seed(0)
        model, inputs = Contrastive(negatives).to(dtype), torch.randn(3, first + second, 5, dtype=dtype)
        mask = torch.rand(first + second, 2) < 0.7
        rows = torch.arange(first + second).tensor_split([first])[rank] if size == 2 else slice(None)
        if compiled:
            model.compile(fullgraph=True, backend="aot_eager")
        wrapped = torch.nn.parallel.DistributedDataParallel(model) if size == 2 else model
        loss = wrapped(inputs[:, rows], mask[rows] if masked else None)
        loss.backward()
        results[str(scenario)] = loss.detach(), [parameter.grad for parameter in model.parameters()]
    return results
