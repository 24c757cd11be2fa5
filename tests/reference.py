"""The results of the methods' authors' own programs (see data/README.md)."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

FOLDER = Path(os.environ.get("TORCHGEOM_REP_REFERENCE", Path(__file__).parent / "data"))
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def cases(method):
    return [
        pytest.param(name, case, id=f"{name}-{index}")
        for name, methods in EXPECTED.items()
        for index, case in enumerate(methods.get(method, []))
    ]


def arrays(name, device="cpu"):
    with np.load(FOLDER / f"{name}.npz") as archive:
        return {key: torch.from_numpy(value).to(device) for key, value in archive.items()}
