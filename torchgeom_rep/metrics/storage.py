"""Stores an analysis as plain arrays. docs/measures.md describes the format."""

import os
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from torchgeom_rep.inputs import to_device

FORMAT_VERSION = 1
_VERSION_KEY = "torchgeom_rep_analysis"

T = TypeVar("T")


def _arrays(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, tuple):
            yield from _arrays(value._asdict(), f"{name}.")  # type: ignore[attr-defined]
        elif value is not None:
            yield prefix + name, value.cpu().numpy() if isinstance(value, Tensor) else value


def save(path: str | os.PathLike[str], analysis: object) -> None:
    # A failed write must not destroy an earlier file.
    target = Path(path)
    partial = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("wb") as file:
            np.savez(file, **dict(_arrays({_VERSION_KEY: FORMAT_VERSION, **vars(analysis)})))
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def load(
    path: str | os.PathLike[str], whole: Callable[..., T], parts: Mapping[str, Callable[..., Any]], device: torch.device
) -> T:
    """Builds ``whole`` from the file's fields, and each of its ``parts`` from the fields under that name."""
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            fields = {
                name: to_device(torch.from_numpy(array), device) if array.ndim else array.item()
                for name, array in archive.items()
            }
        version = fields.pop(_VERSION_KEY)
        if version == FORMAT_VERSION:
            for name, part in parts.items():
                inner = {key.partition(".")[2]: fields.pop(key) for key in list(fields) if key.startswith(f"{name}.")}
                if inner:
                    fields[name] = part(**inner)
            return whole(**fields)
    except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is not a whole analysis written by Analysis.save: {error!r}") from error
    raise ValueError(
        f"{path} has format version {version}, and this release reads {FORMAT_VERSION}; upgrade torchgeom_rep"
    )
