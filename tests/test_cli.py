import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from matplotlib.image import imread

import torchgeom_rep as tg
from torchgeom_rep.cli import main
from torchgeom_rep.files import read_embeddings

POINTS = torch.arange(12.0).view(4, 3)


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.fixture(autouse=True)
def sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sets = torch.randn(2, 80, 3)
    np.savez("sets.npz", real=sets[0], fake=sets[1])
    return sets


SAVERS = {
    "a.npy": lambda file: np.save(file, POINTS),
    "fortran half.npy": lambda file: np.save(file, np.asfortranarray(POINTS.numpy(), np.float16)),
    "with:colon.npz": lambda file: np.savez_compressed(file, x=POINTS, labels=range(4), names=np.array([Trap()])),
    "A.PT": lambda file: torch.save(POINTS.bfloat16().view(4, 3, 1).requires_grad_(), file),
    "nested.pth": lambda file: torch.save({"epoch": 3, "val": {"z": POINTS, "files": ["a"]}}, file),
    "numpy.pt": lambda file: torch.save({"z": POINTS.numpy(), "loss": np.float32(1), "names": np.array(["a"])}, file),
    "rows.pt": lambda file: torch.save(list(POINTS), file),
    "with labels.pt": lambda file: torch.save((POINTS, torch.arange(4)), file),
    "a.safetensors": lambda file: safetensors.torch.save_file({"z": POINTS}, file),
}


@pytest.mark.parametrize("file", SAVERS)
def test_files_as_people_save_them(file):
    SAVERS[file](file)
    assert torch.equal(read_embeddings(file), POINTS)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("file", "save", "message"),
    [
        ("sets.npz", lambda file: None, "holds real (80, 3), fake (80, 3); choose one as sets.npz:NAME"),
        ("sets.npz:other", lambda file: None, "has no entry 'other'"),
        ("missing.npy", lambda file: None, "No such file"),
        ("a.csv", lambda file: None, "must end in one of .npy"),
        ("a.npy", lambda file: np.save(file, np.array([Trap()])), "never unpickled"),
        ("a.pt", lambda file: torch.save(Trap(), file), "never unpickled"),
        ("a.pt", lambda file: torch.save([POINTS, POINTS], file), "holds 0 (4, 3), 1 (4, 3)"),
        ("a.npy", lambda file: np.save(file, np.zeros(5)), "embeddings have shape [N, D]"),
        ("a.npy", lambda file: np.save(file, POINTS / 0), "a.npy has NaN"),
        ("a.npy", lambda file: np.save(file, np.zeros((5, 7))), "same width, got 7 and 3"),
        *[
            (f"a.{kind}", lambda file: Path(file).write_bytes(b""), "not a readable")
            for kind in ("npy", "pt", "safetensors")
        ],
    ],
)
def test_a_bad_file_gets_one_line(capsys, file, save, message):
    save(file)
    assert main(["compare", file, "sets.npz:fake"]) == 1
    output, error = capsys.readouterr()
    assert (output, error.count("\n")) == ("", 1)
    assert message in error
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--epsilon", "1"], "not an option of dca"),
        (["--device", "abacus"], "--device abacus"),
        (["--num-rays", "-1"], "at least 0"),
    ],
)
def test_a_bad_option_gets_one_line(capsys, options, message):
    assert main(["compare", "sets.npz:real", "sets.npz:fake", *options]) == 1
    assert message in capsys.readouterr().err


def test_json_has_the_functions_scores(sets, capsys):
    assert main(["compare", "sets.npz:real", "sets.npz:fake", "--measure=geomca", "--percentile=5", "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= tg.geomca(*sets, percentile=5).scores().items()


def test_the_installed_command_prints_a_table_and_plots(sets):
    command = [Path(sys.executable).with_name("torchgeom-rep"), "compare", "sets.npz:real", "sets.npz:fake"]
    assert repr(tg.dca(*sets)) in subprocess.check_output([*command, "--plot", "picture.png"], text=True)
    assert imread("picture.png").std() > 0.05


@pytest.mark.parametrize(
    ("measure", "options", "text"),
    [
        ("prdc", ["--k=2"], "coverage="),
        ("overlap", [], "p_value="),
        ("geometry_score", ["--num-draws=3", "--plot=a.svg"], "holes"),
    ],
)
def test_the_other_measures(capsys, measure, options, text):
    assert main(["compare", "sets.npz:real", "sets.npz:fake", "--measure", measure, *options]) == 0
    assert text in capsys.readouterr().out
