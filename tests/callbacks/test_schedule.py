"""When a callback runs, and what monitors and checkpoints see."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
import training
from training import both_views, loader, logged, views

import torchgeom_rep as tg

KEY = "geomca/b/effective_rank"


def fit(lightning, *callbacks, module=None, resume=None, **options):
    trainer = training.trainer(lightning, *callbacks, **options)
    torch.manual_seed(0)
    trainer.fit(module or training.module(lightning, lr=0.002), loader(shuffle=True), loader(), ckpt_path=resume)
    return trainer


@pytest.mark.parametrize("order", [1, -1])
def test_monitors_read_this_epochs_value(lightning, order):
    module, ranks = training.module(lightning, lr=0.002), []
    module.on_validation_epoch_end = lambda: ranks.append(tg.effective_rank(views()[1] * module.weight))
    checkpoint = lightning.callbacks.ModelCheckpoint(monitor=KEY, save_top_k=-1)
    stopper = lightning.callbacks.EarlyStopping(KEY, mode="max")
    fit(lightning, *[tg.GeomCACallback("a", "b"), checkpoint, stopper][::order], module=module, max_epochs=3)
    assert len(set(ranks)) == 4
    assert [float(value) for value in checkpoint.best_k_models.values()] == pytest.approx(ranks[1:])
    assert float(stopper.best_score) == pytest.approx(max(ranks[1:]))


def test_an_interval_counts_validation_runs_and_leaves_nothing_stale(lightning):
    recorder = training.recorder(lightning, KEY)
    fit(lightning, tg.GeomCACallback("a", "b", interval=3), recorder, val_check_interval=2)
    assert [value is not None for value in recorder.values] == [False, False, True] * 2


@pytest.mark.parametrize("watcher", ["ModelCheckpoint", "EarlyStopping", "scheduler"])
def test_a_monitored_score_is_computed_at_every_run(lightning, watcher):
    recorder, scheduled = training.recorder(lightning, KEY), watcher == "scheduler"
    watchers = [] if scheduled else [getattr(lightning.callbacks, watcher)(monitor=KEY)]
    module = training.module(lightning, lr=0.002, scheduler_monitor=KEY if scheduled else None)
    with pytest.warns(UserWarning, match="computed at every run"):
        fit(lightning, tg.GeomCACallback("a", "b", interval=2), recorder, *watchers, module=module, max_epochs=3)
    assert len(set(recorder.values) - {None}) == 3


def test_the_sanity_check_and_a_fast_dev_run_leak_nothing(lightning):
    def history(callback, **options):
        recorder = training.recorder(lightning, "geomca/b/valid")
        trainer = fit(lightning, callback, recorder, **options)
        return recorder.values, logged(trainer, "geomca/b/")

    used = tg.GeomCACallback(tg.PREVIOUS, "b")
    history(used, fast_dev_run=True)
    assert history(used) == history(tg.GeomCACallback(tg.PREVIOUS, "b"), num_sanity_val_steps=0)
    assert history(used)[0] == [0, 1]


def test_too_little_data_warns_and_goes_on(lightning):
    trainer = training.trainer(lightning, tg.DCACallback("a", "b"), fast_dev_run=True)
    with pytest.warns(UserWarning, match="at least 2 rows"):
        trainer.fit(training.module(lightning), loader(), loader(1))
    assert logged(trainer, "dca/b/")["valid"] == 0


def test_drift_and_the_interval_survive_a_checkpoint(lightning):
    def callbacks():
        return tg.GeomCACallback(tg.PREVIOUS, "b", interval=2), tg.GeomCACallback("a", "b", name="other")

    first, second = (
        training.module(lightning),
        training.module(lightning, lambda _, batch: {"a": batch[0], "b": batch[0]}),
    )
    fit(lightning, *callbacks(), module=first, max_epochs=3).save_checkpoint("saved.ckpt")
    assert torch.load("saved.ckpt", weights_only=True)["callbacks"]
    found = logged(fit(lightning, *callbacks(), module=second, resume="saved.ckpt", max_epochs=4), "geomca/b/")
    assert found["valid"] == 1
    assert found["quality"] == pytest.approx(tg.geomca(views()[1], views()[0]).quality)


def test_a_state_of_version_1_loads():
    callback, rows = tg.GeomCACallback(tg.PREVIOUS, "b"), torch.ones(3, 2)
    state = {"version": 1, "runs": 5, "previous": {"validation/b": {"rows": [rows], "ids": [torch.arange(3)]}}}
    callback.load_state_dict(state)
    torch.testing.assert_close(callback.state_dict(), state)
    assert callback.state_key == (
        "GeomCACallback{'name': 'geomca', 'reference': PREVIOUS, 'evaluation': ['b'], 'max_samples': 5000, 'seed': 0}"
    )


def test_training_is_the_same_with_and_without_callbacks(lightning):
    def noisy(module, batch):
        return both_views(module, [batch[0] + torch.randn_like(batch[0]), *batch[1:]])

    callbacks = (
        tg.DCACallback("a", "b", num_rays=20, max_samples=50),
        tg.GeomCACallback("a", "b", embed=noisy, reference_loader=loader(shuffle=True)),
    )
    assert torch.equal(fit(lightning, *callbacks).model.weight, fit(lightning).model.weight)


@pytest.mark.parametrize(
    ("present", "absent"), [("pytorch_lightning", "lightning"), ("lightning.pytorch", "pytorch_lightning")]
)
def test_works_with_only_one_lightning_installed(present, absent):
    program = f"""
import sys; sys.modules[{absent!r}] = None
import training, torchgeom_rep as tg, {present} as lightning
trainer = training.trainer(lightning, tg.GeomCACallback("a", "b"))
print(trainer.validate(training.module(lightning), training.loader(), verbose=False)[0]["geomca/b/valid"])"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=Path(__file__).parents[1], text=True) == "1.0\n"
