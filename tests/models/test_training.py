import pytest
import torch
import training
from torch import nn
from torch.utils.data import DataLoader

import torchgeom_rep as tg
import torchgeom_rep.lightning


def modules(lightning):
    return tg if lightning.__name__ == "pytorch_lightning" else torchgeom_rep.lightning


def gmc_model(**options):
    encoders = {name: nn.Linear(4, 16) for name in ("a", "b", "c")}
    return tg.GMCModel(encoders, nn.Sequential(tg.Concatenate(), nn.Linear(12, 16)), 16, 8, hidden=16, **options)


def before_and_after(lightning, module, loader, *callbacks, **options):
    trainer = training.trainer(lightning, *callbacks, **options)
    before = trainer.validate(module, loader, verbose=False)[0]
    trainer.fit(module, loader)
    return before, trainer.validate(module, loader, verbose=False)[0]


@pytest.mark.parametrize(("loss", "precision"), [("v1", "32-true"), ("v2", "32-true"), ("v2", "bf16-mixed")])
def test_aet_learns_to_read_the_warp(lightning, loss, precision):
    ramp = torch.linspace(-1, 1, 8).expand(8, 8)
    loader = DataLoader([(torch.stack([ramp, ramp.T]), 0)] * 256, batch_size=32)
    module = modules(lightning).AETModule(nn.Flatten(), 128, loss=loss, learning_rate=0.003)
    before, after = before_and_after(lightning, module, loader, max_epochs=20, precision=precision)
    assert after["val_loss"] < 0.3 * before["val_loss"]


@pytest.mark.parametrize("orthogonal", [False, True])
def test_gmc_aligns_its_modalities(lightning, orthogonal):
    loader = DataLoader([{"a": x, "b": -x, "c": x.roll(1), "name": "x"} for x in torch.randn(128, 4)], batch_size=64)
    module = modules(lightning).GMCModule(gmc_model(orthogonal=orthogonal), learning_rate=0.02)
    before, after = before_and_after(
        lightning, module, loader, tg.DCACallback("joint", "b", num_rays=20), max_epochs=25
    )
    assert before["dca/b/partner_retrieval"] < 0.1 < 0.8 < after["dca/b/partner_retrieval"]
    weight = module.model.head[2].weight
    assert torch.allclose(weight @ weight.T, torch.eye(8), atol=1e-4) == orthogonal


def test_encoding_from_any_subset():
    model, inputs = gmc_model(), dict(zip("cab", torch.randn(3, 3, 4), strict=True))
    each = model(inputs)
    torch.testing.assert_close(model.encode(inputs), each["joint"])
    torch.testing.assert_close(model.encode(inputs | {"b": None}), (each["a"] + each["c"]) / 2)
    expected = torch.stack([each["joint"][0], each["b"][1], (each["a"][2] + each["c"][2]) / 2])
    torch.testing.assert_close(model.encode(inputs, torch.tensor([[1, 1, 1], [0, 1, 0], [1, 0, 1]])), expected)
    with pytest.raises(ValueError, match=r"modalities \['a', 'b', 'c'\], got \['a', 'typo'\]"):
        model.encode({"a": inputs["a"], "typo": inputs["b"]})
