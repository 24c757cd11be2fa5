from functools import partial
from pathlib import Path

import numpy as np
import oracles
import pytest
import torch

import torchgeom_rep as tg


@pytest.mark.parametrize("measure", [partial(tg.dca, num_rays=50, seed=2**63 + 5), partial(tg.geomca, sparsify=0.5)])
def test_round_trip(tmp_path, measure):
    points = oracles.sample("clusters", 200, 3)
    saved = measure(*points.split(100))
    saved.save(tmp_path / "analysis")
    loaded = tg.Analysis.load(tmp_path / "analysis")
    torch.testing.assert_close(vars(loaded), vars(saved), rtol=0, atol=0)
    assert [path.name for path in tmp_path.iterdir()] == ["analysis"]


def test_a_file_of_version_1_opens_whole():
    analysis = tg.Analysis.load(Path(__file__).parents[1] / "data/analysis_v1.npz")
    assert (analysis.precision, analysis.recall, analysis.labels.tolist()) == (1, 0.5, [0] * 4 + [1] * 4 + [0] * 4)
    assert analysis.query([[1.2], [50.0]]).flexible.tolist() == [0, -1]


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    (tmp_path / "analysis").write_text("old")
    monkeypatch.setattr(np, "savez", lambda *arguments, **options: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tg.geomca(*torch.rand(2, 9, 2)).save(tmp_path / "analysis")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"torchgeom_rep_analysis": 99}, "format version 99"),
        ({"torchgeom_rep_analysis": 1}, "not a whole analysis"),
        ({"points": np.zeros(3)}, "not a whole analysis"),
        ({"torchgeom_rep_analysis": np.array([print], dtype=object)}, "allow_pickle=False"),
    ],
)
def test_other_files_are_refused(tmp_path, fields, message):
    np.savez(tmp_path / "other.npz", **fields)
    with pytest.raises(ValueError, match=message):
        tg.Analysis.load(tmp_path / "other.npz")
