import os
import subprocess
from pathlib import Path

import pytest
import torch

import torchgeom_rep as tg
from torchgeom_rep.native import library

ROOT = Path(__file__).parents[1]

# `make sanitize` builds its own libraries.
if PREBUILT := os.environ.get("TORCHGEOM_REP_TEST_LIBRARIES"):
    library._FOLDER = ROOT / PREBUILT


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def shim_library():
    """The CUDA sources, compiled for the host."""
    if not PREBUILT:
        subprocess.run(["make", "-s", "-j2", "-C", ROOT / "csrc", "shim"], check=True)
    return library.Library(ROOT / (PREBUILT or "build/objects") / "libtg_shim.so", is_cuda=True)


def _select(request, monkeypatch):
    if request.param == "cuda":
        return torch.device("cuda", 0)
    if request.param != "cpu":
        shim = request.param == "shim"
        kernels = request.getfixturevalue("shim_library") if shim else library.cpu_library(request.param)
        monkeypatch.setattr(library, "library_for", lambda device: kernels)
    return torch.device("cpu")


BACKENDS = ["cpu", "shim", *["cuda"] * tg.build_info()["cuda_usable"]]


@pytest.fixture(params=BACKENDS)
def device(request, monkeypatch):
    """Runs a test on the CPU kernels, the CUDA kernels on the host shim, and a GPU if there is one."""
    return _select(request, monkeypatch)


@pytest.fixture(params=BACKENDS + library.instruction_sets()[1:])
def any_kernels(request, monkeypatch):
    """Like `device`, and also on each older instruction set."""
    return _select(request, monkeypatch)


@pytest.fixture(params=["pytorch_lightning", "lightning.pytorch"])
def lightning(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pytest.importorskip(request.param)
